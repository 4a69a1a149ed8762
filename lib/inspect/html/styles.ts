// The stylesheet that the report and `hopsmith ui` share.

export const SHARED_CSS = `
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1c2230; --soft: #5d6678; --line: #dfe3ea;
  --accent: #3558b8; --right: #1d7a53; --wrong: #c03d18; --mark: #ffe9a3 }
@media (prefers-color-scheme: dark) { :root { --page: #12151c; --card: #1b202b; --ink: #e6e9f0; --soft: #9aa4b8;
  --line: #303848; --accent: #8fabf5; --right: #5fd0a0; --wrong: #ff8f70; --mark: #5c4a10 } }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 1240px; padding: 24px 16px 64px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0 0 6px; font-size: 26px }
h2 { margin: 32px 0 10px; padding-bottom: 4px; border-bottom: 1px solid var(--line); font-size: 20px }
h3 { margin: 20px 0 8px; font-size: 16px }
h4, p { margin: 0 0 6px }
small, .note, dt { color: var(--soft); font-size: 12.5px; font-weight: 400 }
nav { display: flex; flex-wrap: wrap; gap: 4px 16px; margin-top: 10px }
code { font: 0.9em ui-monospace, monospace }
mark { background: var(--mark); color: var(--ink) }
a, summary { color: var(--accent) }
summary { margin: 8px 0; cursor: pointer }
.right, .completed { color: var(--right) }
.wrong, .failed { color: var(--wrong) }
.grid { display: grid; gap: 12px; margin: 10px 0; align-items: start }
.wide { grid-template-columns: repeat(auto-fill, minmax(min(100%, 340px), 1fr)) }
.wide:has(> figure:nth-child(2):last-child) { grid-template-columns: repeat(auto-fit, minmax(min(100%, 340px), 1fr)) }
.narrow { grid-template-columns: repeat(auto-fill, minmax(min(100%, 260px), 1fr)) }
.card, .scroll, blockquote { min-width: 0; margin: 0; border: 1px solid var(--line); border-radius: 8px; background: var(--card) }
.card, blockquote { padding: 12px }
blockquote, .text, .card p, .long { white-space: pre-wrap }
figcaption { margin-bottom: 4px; font-weight: 600 }
figcaption small { float: right; margin-top: 2px }
.card > svg { display: block; width: 100%; max-width: 500px; height: auto; margin: 0 auto 8px; overflow: visible; font-size: 11px }
.legend { display: flex; flex-wrap: wrap; gap: 0 12px; margin: 0; padding: 0; font-size: 12.5px; list-style: none }
.legend svg { margin-right: 5px }
.scroll { margin: 10px 0; overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 6px 10px; text-align: left; vertical-align: top; white-space: nowrap }
th { color: var(--soft); font-size: 12.5px }
td { border-top: 1px solid var(--line) }
td.long { min-width: 280px; white-space: pre-wrap }
ol { margin: 0; padding-left: 20px; font-size: 13.5px }
.abreast { display: grid; grid-template-columns: repeat(auto-fill, minmax(280px, 1fr)); gap: 12px; margin-top: 12px }
dl { display: grid; grid-template-columns: fit-content(55%) minmax(0, 1fr); gap: 2px 16px; align-items: baseline; margin: 0 0 8px }
dd { margin: 0; font-size: 13.5px; font-variant-numeric: tabular-nums }
.abreast dd { text-align: right }
.turn { margin: 0 0 10px; padding-left: 10px; border-left: 3px solid var(--line) }
.turn > small { display: block }
.turn p:last-child { margin: 0 }
.turn summary { margin: 2px 0; font-size: 13px }
.turn details p { color: var(--soft); font-size: 13px }
.turn :target { background: var(--mark) }
.user { border-color: var(--accent) }
.assistant { border-color: var(--ink) }
.abreast .turn { font-size: 13px }
@media (max-width: 640px) {
  .abreast { grid-template-columns: none; grid-auto-columns: 85%; grid-auto-flow: column; overflow-x: auto }
  th, td { padding: 6px }
  td small { display: block }
  td:first-child { min-width: 96px; white-space: normal; overflow-wrap: normal }
}
`;
