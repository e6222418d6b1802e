"""The examples are valid, and the newcomer's pages quote only what the product has."""
import re

import pytest

from beds.user import SOURCE

EXAMPLES = SOURCE / "examples"
NEED_THEIR_PLUGIN = {"c-provider", "rest-pool"}  # test_plugin_sdk.py builds and runs these.
PAGES = [SOURCE / "README.md", EXAMPLES / "README.md", *(SOURCE / f"docs/{name}.md" for name in (
    "getting-started", "recipes", "troubleshooting", "training", "from-ray", "from-skypilot"))]


@pytest.mark.parametrize("name", sorted(
    str(path.relative_to(EXAMPLES)) for path in EXAMPLES.rglob("*.yaml")
    if not NEED_THEIR_PLUGIN & set(path.parts)))
def test_an_example_is_valid_without_a_warning_and_is_in_the_index(user, name):
    user.cwd = (EXAMPLES / name).parent
    assert "warning" not in user.run("validate", EXAMPLES / name).stderr
    assert {name, name.split("/")[0]} & set(
        re.findall(r"\]\((.*?)\)", (EXAMPLES / "README.md").read_text()))


def test_the_pages_commands_have_the_flags_that_they_are_given(user):
    given = {}
    for page in PAGES:
        text = page.read_text().replace("\\\n", "")
        for command, rest in re.findall(
                r"(?:`|^[$ ]*)clusterhost ((?:jobs |controller )?[a-z-]+(?=[ `]))([^`#|\n]*)",
                "\n".join(re.findall(r"```.*?```|`.*?`", text, re.S)), re.M):
            given.setdefault(command, set()).update(re.findall(r" (--?\w[\w-]*)",
                                                               rest.split(" -- ")[0]))
    assert "--output" in given["jobs launch"]
    for command, flags in given.items():
        usage = user.run(*command.split(), "--help").stdout
        assert flags <= set(re.findall(r"--?[\w-]+", usage)), command


def test_each_message_in_troubleshooting_is_in_the_source():
    # The fixed parts of a message must stand in one statement, in order.
    statements = [
        re.sub(r'"\s+"', "", statement)
        for folder in ("host", "plugins") for path in (SOURCE / folder).rglob("*.cpp")
        for statement in path.read_text().split(";\n") if '"' in statement]
    statements += [line for path in SOURCE.glob("plugins/ray/*/*.py")
                   for line in re.sub(r'"\s+f?"', "", path.read_text()).splitlines()]
    statements += [line for path in SOURCE.glob("host/*/scripts/*.sh")
                   for line in path.read_text().splitlines()]
    page = (SOURCE / "docs/troubleshooting.md").read_text()
    messages = re.findall(r"`(.*?)`", "".join(re.findall(r"^### .*", page, re.M)))
    assert len(messages) > 20
    for message in messages:
        pattern = re.compile(".*".join(re.escape(part.strip()) for part in message.split("…")
                                       if part.strip()), re.S)
        assert any(map(pattern.search, statements)), message
