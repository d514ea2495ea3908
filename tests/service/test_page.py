"""The page, in a real browser, against a service of its own."""

import json
import re
import subprocess
import sys

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from rispilot import Client
from tests.support.cases import normal
from tests.support.drills import SMALL, small_frame
from tests.support.links import copy_link
from tests.support.servers import Server, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")
expect.set_options(timeout=30_000)
KEY = "a-key"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("page"), RISPILOT_POOL_SIZE=1, RISPILOT_API_KEY=KEY
    ) as running:
        yield running


@pytest.fixture
def ris(service):
    with Client(service.url, api_key=KEY) as client:
        for link in client.links():
            client.link(link).delete()
        yield client


@pytest.fixture
def locked(browser, service):
    """A tab that must neither fail, nor break its policy, nor reach for anything else."""
    faults = []
    with browser.new_context(base_url=service.url) as context:
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        own = service.url, "blob:", "data:"
        tab.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        yield tab
    assert not faults


@pytest.fixture
def page(locked):
    locked.add_init_script(f"sessionStorage.setItem('rispilot key', '{KEY}')")
    return locked


def chart(page, title):
    """Return a chart's traces, once it is drawn."""
    plot = page.get_by_role("img", name=title, exact=True)
    expect(plot.locator(".xtitle")).to_be_visible()
    return plot.evaluate("plot => plot.data")


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return download.value.path()


def test_nothing_shows_before_the_key(locked, service, ris):
    ris.create_link("secret", **SMALL)
    for path in ("/overview", "/links/secret/history", "/links/secret/profile", "/page/other"):
        assert httpx.get(service.url + path).status_code == 401
    locked.goto("/")
    for key, seen in (("wröng€", "That key was refused."), (KEY, "secret")):
        expect(locked.get_by_label("API key")).to_be_focused()
        assert "secret" not in locked.content()
        locked.keyboard.type(f"{key}\n")
        expect(locked.get_by_text(seen)).to_be_visible()
    locked.get_by_role("button", name="Forget the key").click()
    expect(locked.get_by_label("API key")).to_be_visible()
    assert "secret" not in locked.content()


def test_the_table_keeps_up_and_keeps_the_keyboards_place(page, ris):
    link = ris.create_link("user:1", phase_bits=1, **SMALL)
    page.goto("/")
    row = page.get_by_role("row", name="user:1")
    expect(row).to_contain_text(re.compile(r"2\santennas, 2\s.\s3\selements, 1-bit"))
    row.get_by_role("link").focus()
    ris.create_link("another", **SMALL)
    received = normal(np.random.default_rng(0), 5) * [0, 1, 1, 1, 1]
    update = link.update(link.design(5), received)
    expect(row).to_contain_text("exact zeros")
    expect(row).to_contain_text(f"{-update.predicted_nmse_db:.1f} dB")
    expect(page.get_by_text("2 links, 1 with a warning")).to_be_visible()
    link.update(link.design(5), np.full(5, np.nan))
    expect(row).to_contain_text("Nothing was received in the last frame.")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing was received in that frame.")).to_have_count(2)
    expect(page.get_by_role("heading", level=1)).to_have_text("user:1")
    expect(page.get_by_role("listitem").first).to_contain_text(
        "Frame 1: received holds exact zeros"
    )


def test_a_thousand_links_can_be_searched_sorted_and_paged(page, ris):
    def multiplied(route):
        (link,) = route.fetch().json()["links"]
        links = [link | {"link": f"user-{n}", "snr_db": abs(n - 700)} for n in range(1000)]
        route.fulfill(json={"links": links})

    ris.create_link("user", **SMALL).update(**small_frame(0))
    page.route("**/overview", multiplied)
    page.goto("/")
    names = page.locator("tbody a")
    expect(names).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(names.first).to_have_text("user-50")
    page.get_by_role("button", name="SNR").click()
    expect(names.first).to_have_text("user-700")
    page.get_by_label("Find a link").fill("R-999")
    expect(names).to_have_text(["user-999"])
    page.unroute_all(behavior="ignoreErrors")


def test_a_links_view_draws_and_downloads_what_the_api_gives(page, ris, service):
    link = ris.create_link("a", direct_path=True, **SMALL)
    last = [link.update(**small_frame(number)) for number in range(4)][-1]
    copy_link(service.folder, "a", ["shared:address"])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/#/links/shared%3Aaddress")
    for title, values in ("NMSE", "predicted_nmse_db"), ("Fit", "fit"), ("SNR", "snr_db"):
        assert chart(page, title)[0]["y"] == getattr(link.history(), values).tolist()
    assert chart(page, "Angle at the surface")[0]["z"] == link.profile()["surface"]["power_db"]
    page.get_by_role("combobox", name="Antenna").select_option("1")
    phases = chart(page, "Latest estimate: phase")[0]["z"]
    assert np.allclose(phases, np.angle(last.channel[1, :6], deg=True).reshape(2, 3))
    saved = {}
    for name in ("kernel", "configuration", "combiner"):
        saved[name] = downloaded(page, name)
    assert np.allclose(np.load(saved["kernel"]), link.kernel())
    for name, field in ("configuration", "phase_shifts"), ("combiner", "combiner"):
        table = np.genfromtxt(saved[name], delimiter=",", names=True)
        assert np.allclose(table["re"] + 1j * table["im"], getattr(link.beamform(), field))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert ris.link("shared:address").info().frames == 4
    ris.link("shared:address").delete()
    expect(page.get_by_text("There is no such link")).to_be_visible()


def test_a_wideband_link_shows_its_delays_and_its_kernel_can_be_designed_for(
    page, ris, service, rng
):
    band = 1e6 * np.arange(4)
    link = ris.create_link("wide", frequencies=band, direct_path=True, phase_bits=1, **SMALL)
    channel = normal(rng, 2, 7) * np.exp(-2j * np.pi * band * 250e-9)[:, None, None]
    list(link.track(lambda design: design.observe(channel), pilots=8, frames=3))
    page.goto("/#/links/wide")
    (delays,) = chart(page, "Delay")
    assert delays["x"][np.argmax(delays["y"])] == pytest.approx(250)
    assert np.ravel(chart(page, "Best configuration")[0]["z"]).tolist() == list(
        link.beamform().state_indices
    )
    fields = json.loads(downloaded(page, "kernel").read_text()) | {"pilots": 4}
    key = {"Authorization": f"Bearer {KEY}"}
    assert httpx.post(f"{service.url}/design", json=fields, headers=key).json()["subcarriers"] == 4


def test_ids_and_warnings_stay_text(page, ris):
    markup = "<img src=x onerror=document.body.remove()>"

    def marked_up(route):
        reply = route.fetch().json()
        if "links" in reply:
            reply["links"][0] |= {"link": markup, "warnings": [markup], "warned_frame": 1}
        route.fulfill(json=reply | {"warnings": [[markup]]})

    ris.create_link("a", **SMALL).update(**small_frame(0))
    page.route(re.compile("overview(?!.js)|history"), marked_up)
    for address, times in ("/", 2), ("/#/links/a", 1):
        page.goto(address)
        expect(page.get_by_text(markup)).to_have_count(times)
        assert not page.locator("main img").count()
    page.unroute_all(behavior="ignoreErrors")


def test_the_demonstration_measures_what_is_predicted_and_goes_in_one_click(page, ris):
    page.goto("/")
    expect(page.get_by_text("ris.create_link(")).to_be_visible()
    page.get_by_role("button", name="Start the demonstration").click()
    expect(page.get_by_text("Simulated", exact=True)).to_be_visible()
    page.reload()
    wait_until(lambda: chart(page, "NMSE")[0]["x"][-1] >= 25, 60)
    predicted, measured = (np.array(trace["y"][15:24], float) for trace in chart(page, "NMSE")[:2])
    assert np.nanmean(measured) < -4 and abs(np.nanmean(measured - predicted)) < 8
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("There are no links yet")).to_be_visible()
    assert ris.links() == []


def test_the_planners_python_gives_its_curves(page, tmp_path):
    page.goto("/#/planner?antennas=2&chains=2&rows=3&cols=2&bits=1&model=D&pilots=2")
    page.get_by_label("Most pilots").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Done.")
    code = page.locator("pre").inner_text()
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    figures = np.array([line.split()[2:] for line in printed.splitlines()], float)
    bound, *curves = (trace["y"] for trace in chart(page, "Predicted NMSE against pilots"))
    assert np.allclose(np.ravel(curves), figures[:, 0]) and np.allclose(bound, figures[:2, 1])
    page.get_by_label("RF chains").fill("3")
    page.get_by_role("button", name="Plan").click()
    expect(page.get_by_role("status")).to_contain_text("rf_chains")


def test_it_says_when_the_service_is_out_of_reach_and_recovers(page, ris, service):
    ris.create_link("a", **SMALL)
    page.goto("/")
    expect(page.get_by_role("row")).to_have_count(2)
    service.kill()
    try:
        expect(page.get_by_role("alert")).to_contain_text("out of reach. What you see is from")
    finally:
        service.start()
    expect(page.get_by_role("alert")).to_have_count(0)
