"""Tables whose descriptions would be code if they were pasted into a template or a script."""

from pathlib import Path

import ga4sdk as ga4

TOOLS = Path(__file__).parents[2] / ".tools"
SPECIAL_CHARACTERS = (
    """${ref("x")} `b` {{ env_var('HOME') }} {{{ {% endraw %} {# c #} */ "d" 'e' \\n: é 😀\n- # two }}"""
)


def create_described_project(source):
    sessions = ga4.Session(source, description=SPECIAL_CHARACTERS, column_descriptions={"channel": SPECIAL_CHARACTERS})
    return ga4.Project([ga4.DailyChannels(sessions), ga4.Event(source, "purchase", name="order")])
