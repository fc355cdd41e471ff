"use strict";
// Every page works without this.

{
  // The address loses its token and its empty fields, so that it can be passed on.
  history.replaceState(history.state, "", document.body.dataset.address + location.hash);

  const form = document.querySelector("#asking form");
  const wait = (isOn) => document.documentElement.classList.toggle("waiting", isOn);
  form.addEventListener("submit", () => wait(true));
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  // After Back, a browser may show the page as it was left, with what was typed for the next.
  addEventListener("pageshow", ({ persisted }) => {
    wait(false);
    if (persisted) form.reset();
  });
  // A link to #content would replace the state that a page keeps there.
  document.getElementById("skip").addEventListener("click", (event) => {
    event.preventDefault();
    document.getElementById("content").focus();
  });
  if (matchMedia("(max-width: 600px)").matches && !form.querySelector("textarea")) form.parentElement.open = false;
}
