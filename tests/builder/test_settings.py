"""Settings and hooks, as class attributes, keywords and assignments."""

import copy
import inspect

import pytest

import ga4sdk as ga4

SOURCE = ga4.FileExport("exports")
# Each way to set a setting or hook, as a function of (base class, name, value) that returns a model.
SETTERS = {
    "class": lambda base, name, value: type("Custom", (base,), {name: value})(SOURCE),
    "mixin": lambda base, name, value: type("Custom", (type("Mixin", (), {name: value}), base), {})(SOURCE),
    "keyword": lambda base, name, value: base(SOURCE, **{name: value}),
    "assignment": lambda base, name, value: assign_attribute(base(SOURCE), name, value),
    "assignment on a subclass": lambda base, name, value: assign_attribute(
        type("Custom", (base,), {})(SOURCE), name, value
    ),
}


def assign_attribute(model, name, value):
    setattr(model, name, value)
    return model


@pytest.fixture(params=SETTERS)
def create_configured(request):
    return SETTERS[request.param]


def test_setting_value_is_converted(create_configured):
    assert create_configured(ga4.Session, "exclude_events", "scroll").exclude_events == ("scroll",)


def test_invalid_value_raises_with_requirement(create_configured):
    with pytest.raises(ga4.DefinitionError, match=r"\.lookback_days must be an int from 0 to 3660, got '90'\."):
        create_configured(ga4.Session, "lookback_days", "90")


@pytest.mark.parametrize("typo", ["lookback_day", "look_back_days", "lookback", "lookbackDays"])
def test_misspelled_setting_suggests_name(create_configured, typo):
    with pytest.raises(ga4.DefinitionError, match="Did you mean 'lookback_days'"):
        create_configured(ga4.Session, typo, 90)


@pytest.mark.parametrize("base", [ga4.Session, ga4.Event, ga4.EventFactory])
def test_misspelled_hook_suggests_name(create_configured, base):
    with pytest.raises(ga4.DefinitionError, match="Did you mean 'get_unique_id'"):
        create_configured(base, "get_uniqe_id", lambda *arguments: 1)


@pytest.mark.parametrize("hook", [True, lambda: True, lambda a, b, c: True])
def test_hook_with_invalid_signature_raises(create_configured, hook):
    with pytest.raises(ga4.DefinitionError, match=r"is_bot is a hook, so it must be a function of \(.*event\)"):
        create_configured(ga4.EventFactory, "is_bot", hook)


def test_misspelled_hook_that_calls_super_raises():
    with pytest.raises(ga4.DefinitionError, match="Did you mean 'source_medium_rules'"):

        class Custom(ga4.Session):
            def source_medium_rule(self, event):
                return super().source_medium_rule(event)


def test_attributes_used_by_methods_are_not_misspellings():
    class Custom(ga4.Session):
        label = "shop"
        TAGS = ("a",)

        def __init__(self, source):
            super().__init__(source)
            self.names, self.threshold, self.channels = ["a"], 3, {}

        def is_engaged_(self):
            return [self.label + name for name in self.names]

        def summarize(self):
            return self.is_engaged_()

    assert Custom(SOURCE).summarize() == ["shopa"]


def test_subclass_default_is_overridable_and_keeps_base_default():
    class LongLookback(ga4.Session):
        lookback_days = 90

    models = LongLookback(SOURCE), LongLookback(SOURCE, lookback_days=7), ga4.Session(SOURCE)
    assert [model.lookback_days for model in models] == [90, 7, 30]


def test_events_inherit_factory_setting_unless_overridden():
    factory = ga4.EventFactory(SOURCE)
    earlier, overridden = factory.create_login(), assign_attribute(factory.create_share(), "tags", "own")
    factory.tags = "daily"
    assert [event.tags for event in (earlier, overridden, factory.create("later"))] == [
        ("daily",),
        ("own",),
        ("daily",),
    ]


@pytest.mark.parametrize("name", ["assertions", "labels", "column_descriptions", "table_options"])
def test_mutating_a_setting_changes_only_that_model(name):
    model, other = ga4.Session(SOURCE), ga4.Session(SOURCE)
    getattr(model, name)["key"] = "off"
    duplicate = copy.copy(model)
    getattr(duplicate, name).clear()
    assert [getattr(instance, name) for instance in (model, other, ga4.Event(SOURCE))] == [{"key": "off"}, {}, {}]
    with pytest.raises(TypeError):
        getattr(ga4.Session, name)["key"] = "off"


def test_mutating_an_inherited_setting_changes_neither_factory_nor_sibling():
    factory = ga4.EventFactory(SOURCE)
    login, share = factory.create_login(), factory.create_share()
    assert share.labels == {}
    factory.labels["team"] = "web"
    login.labels["tier"] = "gold"
    assert [factory.labels, share.labels] == [{"team": "web"}] * 2
    assert login.labels == {"team": "web", "tier": "gold"}


def test_mutated_setting_is_applied_and_validated():
    sessions = ga4.Session(SOURCE, preset="minimal")
    sessions.assertions.update(unique_session_id=False, valid_duration=True)
    blocking = {assertion.name: assertion.blocking for assertion in sessions.tables()[0].assertions}
    assert "unique_session_id" not in blocking
    assert blocking["valid_duration"]
    sessions.labels["Team"] = "web"
    with pytest.raises(ga4.DefinitionError, match="labels cannot be"):
        sessions.tables()


@pytest.mark.parametrize(
    ("cls", "keyword"),
    [(ga4.Param, "rename"), (ga4.Count, "where"), (ga4.FileExport, "timezone"), (ga4.BigQuery, "job_labels")],
)
def test_value_class_shows_its_signature_and_suggests_a_keyword(cls, keyword):
    assert keyword in inspect.signature(cls).parameters
    with pytest.raises(ga4.DefinitionError, match=f"Did you mean '{keyword}'"):
        cls("name", **{f"{keyword}x": None})


def test_misspelled_setting_assigned_in_method_raises():
    class Custom(ga4.Session):
        def __init__(self, source):
            super().__init__(source)
            self.lookback_day = 7

    with pytest.raises(ga4.DefinitionError, match="Did you mean 'lookback_days'"):
        Custom(SOURCE)
