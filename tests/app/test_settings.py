import pytest

from rispilot.app.machine import cpu_quotas, memory_limits

V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, [1]),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/1",
            V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "300000"},
            [3],
        ),
        ("4:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, []),
    ],
)
def test_a_containers_cpu_quota_is_found(tmp_path, membership, files, expected):
    assert list(cpu_quotas(system(tmp_path, membership, files))) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a", {"a/memory.max": "max\n", "memory.max": "1024\n"}, [1024]),
        ("5:memory:/x\n4:cpu:/", {"memory/x/memory.limit_in_bytes": "2048"}, [2048]),
    ],
)
def test_a_containers_memory_limit_is_found(tmp_path, membership, files, expected):
    assert list(memory_limits(system(tmp_path, membership, files))) == expected


def system(root, membership, files):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
