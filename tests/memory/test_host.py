from hpsearch.memory import host
from hpsearch.util.units import MB


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return list(host.cgroup_limits(root))


def test_a_parent_cgroup_limits_too_and_page_cache_is_not_in_the_way(tmp_path):
    files = {"proc/self/cgroup": "0::/job/step\n"}
    for group, limit in (("job", "1000"), ("job/step", "max")):
        for name, text in (
            ("max", limit),
            ("current", "900"),
            ("stat", "anon 300\ninactive_file 500\nactive_file 100"),
        ):
            files[f"sys/fs/cgroup/{group}/memory.{name}"] = text
    assert lay_out(tmp_path, files) == [(1000, 300)]


def test_version_1_as_a_container_sees_it(tmp_path):
    files = {"proc/self/cgroup": "5:cpu:/docker/abc\n4:memory:/docker/abc\n"}
    for name, text in (
        ("limit_in_bytes", "2000"),
        ("usage_in_bytes", "700"),
        ("stat", "total_inactive_file 200"),
    ):
        files[f"sys/fs/cgroup/memory/memory.{name}"] = text
    assert lay_out(tmp_path, files) == [(2000, 500)]


def test_a_slurm_jobs_memory_is_shared_among_workers(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1000")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert (host.capacity(), host.capacity(share=2)) == (1400 * MB, 500 * MB)
