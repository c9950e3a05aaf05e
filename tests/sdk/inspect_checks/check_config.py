"""What a configuration comes to. Nothing here starts a sandbox."""

import random
import subprocess

import pytest
import yaml
from inspect_ai.util import ComposeConfig
from lifecycle import compose
from sbx.inspect._compose_file import Variables
from sbx.inspect._config import plan_of_sample, plan_of_task
from sbx.inspect._plan import SetupError


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("read_only: true", "read_only: sbx cannot honour"),
        ("cap_drop: [ALL]", "cap_drop: sbx cannot honour"),
        ("pids_limit: 10", "pids_limit: sbx cannot honour"),
        ("ulimits: {nofile: 10}", "ulimits: sbx cannot honour"),
        ("dns: 192.0.2.1", "x-sbx.allow"),
        ("netwrok_mode: none", "netwrok_mode: sbx cannot honour"),
        ("security_opt: [no-new-privileges:true]", "cannot apply no-new-privileges"),
        ("deploy: {resources: {limits: {pids: 9}}}", "limits.pids: sbx cannot honour"),
        ("deploy: {resources: {reservations: {devices: [{count: 1}]}}}", "host's devices"),
        ("network_mode: host", "none or bridge"),
        ("network_mode:", "none or bridge"),
        ("network_mode: ${NOT_SET}", "none or bridge"),
        ("network_mode: none\nnetwork_mode: bridge", "line 5 repeats the key network_mode"),
        ("network_mode: none\nx-sbx: {allow: [a.test]}", "asked for no network"),
        ("networks: [other]", "other is not declared"),
        ("x-sbx: {alow: [a.test]}", "alow: sbx cannot honour"),
        ("mem_limit: 64m", "at least 128m"),
        ("mem_limit: 1,5g", "not a size"),
        ("cpus: nan", "not a number"),
        ("platform: linux/riscv64", "linux/amd64 or linux/arm64"),
        ("volumes: ['.:/data:ro']", "copy_mounts"),
        ("volumes: ['data:/data:ro']", "mount at /data"),
        ("extra_hosts: ['a.test:host-gateway']", "no IP address"),
        ('extra_hosts: ["a\\nb=127.0.0.1"]', "not NAME=ADDRESS"),
        ("env_file: missing.env", "there is no file"),
        ("command: echo 'a", "No closing quotation"),
        ("command: ${NOT_SET:?set it}", "NOT_SET is required: set it"),
        ("command: ${A/b/c}", "a variable is written as"),
        ("healthcheck: {test: [curl, x]}", "starts with CMD"),
        ("build: {ssh: [default]}", "build.ssh: sbx cannot honour"),
        ("user: [a]", "user: must be a single value"),
        ("user: [a", "not valid YAML"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, line, complaint):
    with pytest.raises(SetupError, match=complaint):
        plan_of_task(compose(tmp_path, f"image: base\n{line}"))


def test_an_external_volume_must_be_read_only(tmp_path):
    path = tmp_path / "compose.yaml"
    path.write_text(
        "{services: {a: {image: b, volumes: ['v:/v']}}, volumes: {v: {external: true}}}"
    )
    with pytest.raises(SetupError, match="Mount it read-only"):
        plan_of_task(str(path))


def test_several_services_are_refused_even_before_the_metadata_is_known(tmp_path):
    path = tmp_path / "compose.yaml"
    path.write_text("services: {web: {image: $SAMPLE_METADATA_A}, db: {image: b}}")
    with pytest.raises(SetupError, match="one service, and this file has several: web, db"):
        plan_of_task(str(path))


@pytest.mark.parametrize(
    ("service", "networks", "expected"),
    [
        ({}, {}, "public_if_allowed"),
        ({"network_mode": "bridge"}, {}, "public"),
        ({"network_mode": "none"}, {}, "none"),
        ({}, {"default": {"internal": True}}, "none"),
        ({"networks": ["a"]}, {"a": {"internal": True}}, "none"),
        ({"networks": {"a": {}, "b": {}}}, {"a": {"internal": True}, "b": {}}, "public_if_allowed"),
        ({"x-sbx": {"allow": []}}, {}, "none"),
        ({"x-sbx": {"allow": None}}, {}, "none"),
        ({"x-sbx": {"allow": ["@pypi"]}}, {}, "listed"),
    ],
)
def test_the_network_of_a_file_and_of_an_object(tmp_path, service, networks, expected):
    document = {"services": {"default": {"image": "base", **service}}, "networks": networks}
    (tmp_path / "compose.yaml").write_text(yaml.safe_dump(document))
    for config in (str(tmp_path / "compose.yaml"), ComposeConfig.model_validate(document)):
        assert plan_of_task(config).network == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("build: .", None),
        ("build: .\nx-sbx: {build_allow: [a.test]}", ["a.test"]),
        ("build: .\nx-sbx: {build_allow: }", []),
        ("build: {network: none}\nx-sbx: {build_allow: [a.test]}", []),
        ("image: registry.test/app\nx-sbx: {build_allow: [registry.test]}", ["registry.test"]),
    ],
)
def test_the_network_of_a_build_and_of_a_pull(tmp_path, lines, expected):
    assert plan_of_task(compose(tmp_path, lines)).build_allow == expected


def test_values_stay_as_they_were_written(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED", "on")
    (tmp_path / ".env").write_text("TAG=v1\nPASSED=hidden\n")
    (tmp_path / "more.env").write_bytes(b"\xef\xbb\xbfFIRST='a b'\r\nVERSION=hidden\r\n")
    text = """
image: app:$TAG
cpus: 2
mem_limit: 1.5gb
deploy: {resources: {limits: {cpus: '0.5'}}}
env_file: more.env
environment: {VERSION: 3.10, ANSWER: no, MODE: 0755, EMPTY: '', PASSED: , ABSENT: , PRICE: $$5}
"""
    plan = plan_of_task(compose(tmp_path, text))
    assert plan.image == "app:v1"
    assert plan.options == {
        "vcpus": 0.5,
        "memory_mib": 1536,
        "env": {"FIRST": "a b", "VERSION": "3.10", "ANSWER": "no", "MODE": "0755"}
        | {"EMPTY": "", "PASSED": "on", "PRICE": "$5"},
    }


def test_metadata_is_a_value_and_never_yaml(tmp_path):
    config = compose(tmp_path, "image: base\nenvironment: ['FLAG=${SAMPLE_METADATA_THE_FLAG}']")
    assert plan_of_task(config) is None
    flag = "$HOME']\n    network_mode: bridge"
    assert plan_of_sample(config, {"the flag": flag}).options == {"env": {"FLAG": flag}}


def test_a_folder_that_has_an_images_name_does_not_hide_the_image(tmp_path):
    (tmp_path / "data").mkdir()
    assert plan_of_task(str(tmp_path / "data")).image == "data"
    with pytest.raises(SetupError, match="no such file"):
        plan_of_task(str(tmp_path / "compose.yaml"))


def test_variables_expand_as_in_a_shell(tmp_path):
    chance = random.Random(15)

    def expression(depth):
        name = chance.choice(["FULL", "EMPTY", "NOT_SET"])
        if depth == 0:
            return chance.choice(["", "text.", f"${name}.", f"${{{name}}}"])
        operator = chance.choice([":-", "-", ":+", "+"])
        return f"${{{name}{operator}{expression(depth - 1)}}}{expression(depth - 1)}"

    texts = [expression(chance.randrange(4)) for _ in range(500)]
    values = {"FULL": "value", "EMPTY": ""}
    script = "".join(f'echo "{text}"\n' for text in texts)
    done = subprocess.run(["/bin/sh"], input=script, env=values, capture_output=True, text=True)
    variables = Variables(tmp_path, values)
    assert [variables.expand(text) for text in texts] == done.stdout.splitlines()
