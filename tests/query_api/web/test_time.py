"""Where time goes: the state diagram and the bars, held to the events that were sent."""

import re
from itertools import combinations, permutations

import pytest
from playwright.sync_api import expect

from tests.query_api.web.looking import expect_accessible, expect_to_fit_a_phone, link, region, rows
from tests.query_api.web.serving import MARKUP, MAZE, crash, running_pipeline
from tests.support.inputs.events import at, core_event, unique

pytestmark = pytest.mark.system
HOUR = {"from": at(0), "to": at(3600)}
_PLACES = "(all) => all.map((it) => it.getBoundingClientRect()).map((it) => [it.left, it.top, it.right, it.bottom])"


def box(page, state):
    return region(page, "State diagram").get_by_role("group", name=state, exact=True)


def expect_arrows(page, *titles):
    arrows = region(page, "State diagram").locator("g.move title")
    expect(arrows).to_have_count(len(titles))
    assert sorted(arrows.all_text_contents()) == sorted(titles)


def cells(section):
    return [[cell.strip() for cell in row.locator("td").all_inner_texts()] for row in rows(section).all()]


def expect_nothing_overlaps(page):
    places = page.locator(".diagram :is(text, foreignObject)").evaluate_all(_PLACES)
    [frame] = page.locator(".diagram > svg").evaluate_all(_PLACES)
    for one, other in combinations(places, 2):
        assert any(one[side + 2] <= other[side] or other[side + 2] <= one[side] for side in (0, 1)), (one, other)
    assert all(frame[side] <= it[side] and it[side + 2] <= frame[side + 2] for it in places for side in (0, 1))


@pytest.fixture(scope="module")
def warehouse(server):
    name = unique("depot")
    lives = {
        "a": {0: "placed", 60: "paid", 180: "packed", 600: "shipped", 1800: "delivered"},
        "b": {0: "placed", 120: "paid", 150: "placed", 300: "cancelled"},  # There is no way back.
        "c": {0: "placed", 600: "packed"},  # Its payment was lost.
    }
    events = [
        {"time": at(second), "type": state, "order_id": name + order, "warehouse": name}
        for order, life in lives.items()
        for second, state in life.items()
    ]
    elsewhere = {"time": at(0), "type": "packed", "order_id": name + "d", "warehouse": f"{name} east"}
    server.post_to("order", *events, elsewhere)
    return name


def test_the_diagram_has_each_states_counts_and_times_and_each_move(page, visit, warehouse):
    visit("time", kind="order", warehouse=warehouse, **HOUR)
    expect(box(page, "placed")).to_contain_text("0 nowmedian 2m · p95 10m")
    expect(box(page, "packed")).to_contain_text("1 nowmedian 7m · p95 7m")
    expect(box(page, "delivered")).to_have_text("✓delivered1 in allan end · 1 in this range")
    expect(region(page, "State diagram")).to_contain_text(re.compile("Not seen:.returned"))
    once = ("placed → packed", "paid → packed", "paid → cancelled", "packed → shipped", "shipped → delivered")
    expect_arrows(page, "Start → placed: 3", "placed → paid: 2", "paid → placed: ✕ 1", *(f"{it}: 1" for it in once))
    expect(page.locator(".diagram .indirect title")).to_have_text(["placed → packed: 1"])
    expect(rows(region(page, "Moves")).first).to_have_text(re.compile("paid.*placed.*illegal.*1"))
    assert [row[1:] for row in cells(region(page, "Totals"))[:4]] == [
        ["2", "57m", "60.0%"],
        ["1", "20m", "21.1%"],
        ["3", "13m", "13.7%"],
        ["2", "5m", "5.3%"],
    ]
    expect(page.get_by_role("list", name="Legend")).to_be_visible()
    expect_nothing_overlaps(page)
    expect_accessible(page)
    expect_to_fit_a_phone(page)

    link(page, "1 now: packed").press("Enter")
    expect(rows(page.get_by_role("main"))).to_contain_text([f"{warehouse}c"])
    expect(rows(page.get_by_role("main"))).to_have_count(1)


def test_the_bars_and_their_table_share_the_time_between_steps(page, visit, warehouse):
    visit("time", kind="order", warehouse=warehouse, **HOUR)
    bars = region(page, "Time in each state")
    expect(bars).to_contain_text("on average over each 2m")
    bars.get_by_text("as a table").press("Enter")
    expect(bars.get_by_role("columnheader")).to_have_text(["From, in UTC", "placed", "paid", "packed", "shipped"])
    expect(rows(bars)).to_have_count(30)
    assert cells(bars)[:2] == [
        ["2024-05-01 10:00:00", "5m", "1m", "0s", "0s"],
        ["2024-05-01 10:02:00", "2m", "3m", "1m", "0s"],
    ]
    # Three orders fill the axis, and each piece has its share of their six minutes.
    expect(bars.locator(".levels span")).to_have_text(["3", "1.5", "0"])
    second = bars.locator(".stacks > div").nth(1)
    heights = [piece.bounding_box()["height"] / second.bounding_box()["height"] for piece in second.locator("*").all()]
    assert heights == pytest.approx([2 / 6, 3 / 6, 1 / 6], abs=0.01)
    expect_accessible(page)
    expect_to_fit_a_phone(page)

    link(bars, "paid").click()
    expect(rows(bars)).to_have_count(3)
    second.click()
    expect(page.get_by_label("From, in UTC")).to_have_value("2024-05-01 10:02:00")
    expect_arrows(page, "placed → paid: 1", "paid → packed: 1", "paid → placed: ✕ 1")
    page.go_back()
    expect(box(page, "shipped")).to_contain_text("median 20m")


def test_the_past_and_an_empty_range_say_what_there_was(page, visit, warehouse):
    visit("time", kind="order", warehouse=warehouse, at=at(130))
    expect(box(page, "paid")).to_contain_text("2 thenno stay has ended")
    expect_arrows(page, "Start → placed: 3", "placed → paid: 2")
    visit("time", kind="order", order_id=f"{warehouse}b")
    link(page, "Show the day up to then").click()
    expect(box(page, "cancelled")).to_contain_text("1 in this range")
    visit("time", kind="order", warehouse=MARKUP)
    expect(page.get_by_role("main")).to_contain_text("No orders match.")
    expect_accessible(page)


def test_a_cores_illegal_event_is_marked_on_its_state(page, visit, server):
    engine = unique("moves")
    server.post(*running_pipeline(engine), crash(20, engine), core_event(25, "Ready", 1, engine))
    visit("time", kind="core", engine=engine, **HOUR)
    expect(box(page, "Failed")).to_contain_text("✕ 1 illegal event")
    expect_arrows(page, "Start → Starting: 2", "Starting → Running: 2", "Running → Failed: 1")
    expect_accessible(page)


def test_a_kind_with_no_declared_states_is_drawn_in_the_order_of_its_moves(page, visit, server):
    name, life = unique("note"), ["written", MARKUP, "__proto__", "7", MARKUP]
    server.post_to("note", *({"time": at(n), "type": it, "note_id": name} for n, it in enumerate(life)))
    visit("time", kind="note", note_id=name, **HOUR)
    expect(region(page, "State diagram").locator("strong")).to_have_text(life[:4])
    expect(box(page, MARKUP)).to_contain_text("1 nowmedian 1s")
    expect(page.get_by_role("list", name="Legend")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    expect_to_fit_a_phone(page)


def test_no_labels_overlap_in_a_complete_graph_or_among_the_most_states(page, visit, server):
    dense, long, rooms = unique("dense"), unique("long"), list(MAZE["states"])
    walks = {dense: [room for pair in permutations(rooms[:9], 2) for room in pair], long: [*rooms, rooms[0]]}
    events = [{"time": at(n), "type": it, "walker": who} for who, walk in walks.items() for n, it in enumerate(walk)]
    server.post_to("maze", *events)
    visit("time", kind="maze", walker=dense, **HOUR)
    expect(page.locator("g.move")).to_have_count(9 * 8 + 1)
    expect_nothing_overlaps(page)
    expect(page.get_by_role("list", name="Legend")).to_contain_text("2 other states")
    link(region(page, "Moves"), "Show more").click()
    expect(rows(region(page, "Moves"))).to_have_count(24)
    expect_to_fit_a_phone(page)

    visit("time", kind="maze", walker=long, **HOUR)
    expect(region(page, "State diagram").get_by_role("group")).to_have_count(256)
    expect(rows(region(page, "Moves")).first).to_have_text(re.compile("way to 255.*way to 0.*illegal"))
    expect_nothing_overlaps(page)
