import asyncio

from rispilot.app.http import roster
from rispilot.app.http.roster import Roster


class Stand:
    running, links, on_long_job = True, 0, False


def staffed():
    processes, made = [Stand(), Stand()], Roster()
    for process in processes:
        made.offer(process)
    return made, processes


def test_links_spread_over_the_processes_and_stay_there():
    async def homes():
        made, processes = staffed()
        found = []
        for link in [*map(str, range(100))] * 2:
            made.offer(process := await made.take(link))
            found.append(processes.index(process))
        return found

    found = asyncio.run(homes())
    assert found[:100] == found[100:] and sum(found) == 100


def test_a_link_waits_a_little_for_its_own_process_but_not_for_a_design(monkeypatch):
    monkeypatch.setattr(roster, "_PATIENCE_SECONDS", 0.05)

    async def waits():
        made, _ = staffed()
        home = await made.take("a")
        asyncio.get_running_loop().call_soon(made.offer, home)
        assert await made.take("a") is home
        other = await made.take("a")
        assert other is not home
        made.offer(home)
        other.on_long_job = True
        monkeypatch.setattr(roster, "_PATIENCE_SECONDS", 60)
        assert await asyncio.wait_for(made.take("a"), 5) is home

    asyncio.run(waits())


def test_a_caller_who_leaves_as_its_turn_comes_gives_the_process_back():
    async def leaves():
        made, process = Roster(), Stand()
        waiting = asyncio.create_task(made.take(""))
        await asyncio.sleep(0)
        made.offer(process)
        waiting.cancel()
        assert await asyncio.wait_for(made.take(""), 5) is process

    asyncio.run(leaves())
