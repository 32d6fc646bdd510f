"""A request that the network loses is made again, so no page stays dead or half drawn."""

import pytest
from playwright.sync_api import expect

from support.shell_team import write_team


def lose_the_first(page, pattern):
    """Returns the list that gets the lost request."""
    lost = []

    def handle(route):
        if lost:
            route.continue_()
        else:
            lost.append(route.request)
            route.abort()

    page.route(pattern, handle)
    return lost


@pytest.mark.parametrize("asset", ["main.js", "morph.js", "layout.css"])
def test_a_page_whose_script_or_style_sheet_is_lost_comes_to_life(asset, team, serve, page):
    lost = lose_the_first(page, f"**/{asset}")
    page.goto(serve().link)
    expect(page.locator(".top")).to_have_css("position", "sticky")
    expect(page.locator("#connection")).to_have_text("Connected")
    expect(page.locator("#stale")).to_be_hidden()
    assert lost


def test_a_lost_part_and_lost_colours_are_fetched_again(project, repository, serve, page):
    write_team(project, repository, {"a": "echo 'limit = 2' > module.py"})
    project.run()
    lost = [lose_the_first(page, pattern) for pattern in ("**/parts/report?*", "**/colors?*")]
    page.goto(serve().at("report"))
    page.locator("#changes").scroll_into_view_if_needed()
    expect(page.locator("#task-1")).to_be_visible()
    expect(page.locator(".added .t-constant")).to_have_text("2")
    assert all(lost)
