"""From the first page to a culprit's stack, as a person goes."""


def by_clicks(page, culprit):
    page.locator("#incidents h2 a", has_text=culprit).first.click()
    page.get_by_role("link", name="The culprit's stack").click()
    return _stack_in_sight(page)


def by_keyboard(page, culprit):
    _tab_to(page, "Skip to the content")
    page.keyboard.press("Enter")
    _tab_to(page, culprit)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    _tab_to(page, "The culprit's stack")
    page.keyboard.press("Enter")
    page.wait_for_function("() => document.activeElement.matches('.stack')")
    return _stack_in_sight(page)


def _tab_to(page, text):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.locator("a:focus", has_text=text).count():
            return
    raise AssertionError(f"Tab does not reach {text!r}")


def _stack_in_sight(page):
    stack = page.locator(".stack.culprit:target")
    assert 0 <= stack.bounding_box()["y"] < page.viewport_size["height"]
    return stack.locator("code").all_inner_texts()
