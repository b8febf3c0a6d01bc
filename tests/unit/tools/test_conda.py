import json
import tarfile

from pawl.tools import conda


def test_programs_come_from_the_mirror_that_the_environment_names(tmp_path, monkeypatch):
    record = {"name": "greeter", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    package, channel = tmp_path / "package", tmp_path / "mirror/noarch"
    files = {"info/index.json": json.dumps(record), "info/files": "bin/greeter\n", "bin/greeter": "echo hello"}
    for name, text in files.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(text)
    channel.mkdir(parents=True)
    with tarfile.open(channel / "greeter-1-0.tar.bz2", "w:bz2") as archive:
        for name in files:
            archive.add(package / name, name)
    (channel / "repodata.json").write_text(json.dumps({"packages": {"greeter-1-0.tar.bz2": record}}))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PAWL_CONDA_CHANNEL", channel.parent.as_uri())

    assert (conda.provide("greeter", ["greeter"]) / "bin/greeter").read_text() == "echo hello"
