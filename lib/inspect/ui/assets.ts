// The page's stylesheet, and its only script. Every page works without the script, but does not refresh itself.
import { SHARED_CSS } from "../html/styles.ts";

export const UI_CSS = `${SHARED_CSS}
body { padding-top: 0 }
h1 { font-size: 22px }
.question { font-size: 18px }
.reply { color: var(--soft); font-size: 14px }
button:disabled { opacity: 0.35; cursor: default }
.aside .actions { margin: 4px 0 }
.list > :target { box-shadow: inset 3px 0 var(--accent); scroll-margin-top: 30vh }
a { text-decoration: none }
a:hover { text-decoration: underline }
.top { display: flex; flex-wrap: wrap; align-items: center; gap: 8px 24px; margin-bottom: 20px; padding: 12px 0;
  border-bottom: 1px solid var(--line) }
.top nav { flex: 1; margin: 0 }
.brand { color: var(--ink); font-size: 18px; font-weight: 700 }
nav a[aria-current="page"] { color: var(--ink); font-weight: 600; box-shadow: 0 2px var(--accent) }
.tabs { gap: 4px 14px; margin: 10px 0 16px }
.pager { justify-content: center; gap: 32px; margin: 16px 0 }
input, select, textarea, button { max-width: 100%; padding: 6px 10px; border: 1px solid var(--line); border-radius: 6px;
  background: var(--card); color: var(--ink); font: inherit }
input, select, button { height: 36px }
input[type="number"] { width: 96px }
textarea { width: 100%; field-sizing: content; min-height: 36px; max-height: 70vh; resize: vertical }
button { cursor: pointer; font-weight: 600; white-space: nowrap }
button:hover { border-color: currentColor }
button.right { color: var(--right) }
button.wrong { color: var(--wrong) }
label { display: flex; flex-direction: column; min-width: 0; color: var(--soft); font-size: 12.5px }
label > * { font-size: 14px }
.filters, .actions { display: flex; flex-wrap: wrap; align-items: end; gap: 8px; margin: 10px 0 }
.filters select { max-width: min(100%, 240px) }
.grow { flex: 1 1 100px }
.compare label { flex: 0 1 auto }
.compare { flex-wrap: nowrap }
.editor > label { gap: 4px; margin: 8px 0 }
.badge { padding: 0 8px; border: 1px solid; border-radius: 10px; color: var(--soft); font-size: 12px; font-weight: 600;
  white-space: nowrap }
h1 .badge { font-size: 13px; vertical-align: middle }
.badge:is(.right, .completed, .accept) { color: var(--right) }
.badge:is(.wrong, .failed, .ban) { color: var(--wrong) }
.badge:is(.running, .edit) { color: var(--accent) }
.notice { margin: 10px 0; padding: 10px 12px; border: 1px solid var(--line); border-left: 4px solid; border-radius: 8px;
  background: var(--card) }
.notice p { color: var(--ink); white-space: pre-wrap }
.notice p:last-child, .notice ul { margin-block: 0 }
.notice ul { padding-left: 18px }
div.notice:not(.failed) { border-left-color: var(--soft) }
.empty { margin: 10px 0; padding: 32px 16px; border: 1px dashed var(--line); border-radius: 8px; color: var(--soft);
  text-align: center }
progress { width: 120px; margin-right: 8px; accent-color: var(--accent); vertical-align: middle }
.list { margin: 10px 0; padding: 0; border: 1px solid var(--line); border-radius: 8px; background: var(--card); list-style: none }
.list > li { padding: 10px 12px }
.list > li + li { border-top: 1px solid var(--line) }
.list p { margin: 0 0 2px }
.list h3 { margin: 0 0 4px; font-size: 15px }
.aside { display: grid; grid-template-columns: minmax(0, 1fr) auto; gap: 0 16px; align-items: baseline }
.sample { display: grid; grid-template-columns: 84px minmax(0, 1fr) auto; gap: 0 12px; align-items: baseline; margin: 0 -6px;
  padding: 3px 6px; border-radius: 6px; color: inherit; font-size: 14px; font-variant-numeric: tabular-nums }
.card .sample small { grid-column: 2 }
.sample .badge { text-align: center }
:is(.sample, .reason):is(:hover, [aria-current="page"]) { background: var(--page); text-decoration: none }
.columns { display: grid; grid-template-columns: minmax(0, 1fr) 340px; gap: 16px; align-items: start; margin-top: 12px }
.columns > :not(.card) > * + * { margin-top: 12px }
.columns .list { margin: 0 }
.reversed { grid-template-columns: 340px minmax(0, 1fr) }
.pair { grid-template-columns: repeat(auto-fit, minmax(min(100%, 340px), 1fr)); align-items: stretch }
.reason { display: grid; grid-template-columns: minmax(0, 1fr) auto; margin: 0 -6px; padding: 4px 6px; border-radius: 6px;
  color: inherit; font-size: 14px }
.reason progress { grid-column: span 2; width: 100%; height: 10px }
dd summary { margin: 0 }
.card > h2 { margin: 0 0 8px; padding: 0; border: 0; font-size: 15px }
.card ol { font-size: inherit }
.card ol li + li { margin-top: 6px }
.terms dd { text-align: right }
pre { margin: 4px 0; font-size: 12px; white-space: pre-wrap }
@media (max-width: 860px) {
  .columns, .aside { grid-template-columns: minmax(0, 1fr) }
  .sample { display: block; padding-block: 6px }
  .sample .badge { margin-right: 6px }
  .sample small { display: block }
  .filters label:not(.grow) { flex: 1 1 90px }
  .filters label > * { width: 100%; max-width: none }
  .filters .grow { flex-basis: 140px }
  nav { font-size: 14px }
  .top nav { flex: 1 0 100%; order: 1; gap: 6px 14px }
  .top form { flex: 1 1 0; min-width: 0 }
  .top input { width: 100% }
}
`;

/** A refresh keeps what the reader has unfolded or chosen, and waits while they select text or use a form. */
export const UI_SCRIPT = `
const main = document.querySelector("main");
const isBusy = () => document.hasFocus() && (!getSelection().isCollapsed || main.querySelector("form:focus-within"));
async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (isBusy()) return;
  const next = page.querySelector("main");
  const [unfolded, scrolled] = ["details", ".scroll"].map((name) => [...main.querySelectorAll(name)].map(({ open, scrollLeft }) => open ?? scrollLeft));
  const changed = main.querySelector("form[data-changed]");
  if (changed) next.querySelector("form")?.replaceWith(changed);
  main.replaceChildren(...next.childNodes);
  main.querySelectorAll("details").forEach((details, index) => { details.open = unfolded[index] ?? details.open; });
  main.querySelectorAll(".scroll").forEach((table, index) => { table.scrollLeft = scrolled[index] ?? 0; });
  main.dataset.refresh = next.dataset.refresh;
  document.title = page.title;
}
function schedule() {
  if (main.dataset.refresh)
    setTimeout(async () => {
      if (!document.hidden) document.querySelector("#stale").hidden = await refresh().then(() => true, () => false);
      schedule();
    }, 1000 * main.dataset.refresh);
}
schedule();
main.addEventListener("change", ({ target }) => {
  if (target.matches(".filters select")) target.form.submit();
  else target.form?.setAttribute("data-changed", "");
});
`;
