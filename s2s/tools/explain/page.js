// Pointing at a line brings a counterpart into view. Each click goes on to the next one.
function follow(event) {
  const row = event.target.closest("[data-line]");
  if (!row) return;
  const pane = [...row.closest(".panes").children].find((section) => !section.contains(row));
  const others = [...pane.querySelectorAll(`[data-line="${row.dataset.line}"]`)];
  const frame = pane.getBoundingClientRect();
  const below = others.filter((other) => other.getBoundingClientRect().bottom > frame.bottom + 1);
  const above = others.filter((other) => other.getBoundingClientRect().top < frame.top - 1);
  const next = below[0] ?? above[0];
  if (next && (event.type === "click" || below.length + above.length === others.length)) {
    pane.scrollTop += next.getBoundingClientRect().top - frame.top - frame.height / 3;
  }
}
for (const type of ["mouseover", "focusin", "click"]) document.addEventListener(type, follow);
