#include "core/tools/review/page_parts.h"

namespace ladle {

constexpr std::string_view kPageMarkup = R"html(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:;
  style-src 'unsafe-inline'; script-src 'unsafe-inline'; form-action 'none'; base-uri 'none'">
<link rel="icon" href="data:,">
<title>Labels</title>
<style>
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --text: #1b2029; --faint: #5d6675; --line: #dde1e7;
  --accent: #2563c9; --older: #aab3c0; --marked: #b4460c; --tile: 128px;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #14171c; --card: #1d2128; --text: #e5e8ed; --faint: #9aa3b2; --line: #323843;
    --accent: #6ea3f7; --older: #596273; --marked: #f59a62;
  }
}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body {
  margin: 0 auto; padding: 20px 24px; max-width: 1800px; background: var(--page);
  color: var(--text); font: 14px/1.4 system-ui, sans-serif; font-variant-numeric: tabular-nums;
}
h1 { margin: 0 0 14px; font-size: 22px; overflow-wrap: anywhere; }
h2 { margin: 0; font-size: 15px; overflow-wrap: anywhere; }
h3 { margin: 8px 0 4px; font-size: 12px; font-weight: 500; color: var(--faint); }
button, input, select {
  padding: 6px 10px; border: 1px solid var(--line); border-radius: 6px; background: var(--card);
  color: inherit; font: inherit;
}
button { cursor: pointer; }
button[aria-pressed=true], .primary { background: var(--accent); color: var(--card); }
.faint { color: var(--faint); font-weight: 400; }
.card { padding: 12px 14px; border: 1px solid var(--line); border-radius: 8px;
  background: var(--card); }

header { display: flex; flex-wrap: wrap; gap: 12px; }
#figures { flex: 1 1 360px; display: grid; gap: 12px; align-content: space-evenly;
  grid-template-columns: repeat(auto-fill, minmax(140px, 1fr)); }
#figures b { display: block; font-size: 21px; }
#confidences { flex: 1 1 360px; }
#bars { display: flex; gap: 3px; height: 96px; margin-top: 6px; }
#bars div { flex: 1; display: flex; flex-direction: row-reverse; align-items: end;
  border-bottom: 1px solid var(--older); }
#bars div:hover { background: var(--page); }
#bars i { flex: 1; }
.series0 { background: var(--accent); }
.series1 { background: var(--older); }
#legend i { display: inline-block; width: 10px; height: 10px; margin: 0 4px 0 12px; }
.axis { display: flex; justify-content: space-between; font-size: 12px; }

nav { position: sticky; top: 0; z-index: 1; display: flex; flex-wrap: wrap; gap: 8px;
  align-items: center; padding: 12px 0; background: var(--page); }
#search { flex: 0 1 280px; }
#download { margin-left: auto; }
#note { margin: 0 0 10px; }
main { display: flex; flex-wrap: wrap; gap: 10px; }
main .card { flex: 1 1 auto; min-width: 260px; max-width: 100%; }
main h2 { width: 0; min-width: 100%; }
.swatch { display: inline-block; width: 12px; height: 12px; margin-right: 6px; border-radius: 3px; }
.ends { display: flex; flex-wrap: wrap; gap: 0 20px; }
.ends > div { flex: 0 1 auto; }
.tiles { display: flex; flex-wrap: wrap; gap: 6px; }
.tile { width: var(--tile); padding: 0; border: 0; text-align: left; font-size: 12px;
  align-self: start; }
.tile img, .damaged { display: block; width: var(--tile); height: var(--tile); border-radius: 4px;
  object-fit: contain; background: var(--page); }
.damaged { align-content: center; text-align: center; color: var(--marked); }
.tile span { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
/* The end of a key says more than its start, so it is the start that is cut off. */
.tile .key { direction: rtl; }
.tile:hover img { outline: 2px solid var(--accent); }
.tile.marked img, .tile.marked .damaged { outline: 3px solid var(--marked); }
.tile.marked .caption { color: var(--marked); font-weight: 600; }
#more { margin: 14px auto; display: block; }

dialog { width: 480px; color: inherit; }
dialog::backdrop { background: #0008; }
dialog img { display: block; width: 100%; height: 340px; object-fit: contain; }
dialog p { margin: 8px 0; overflow-wrap: anywhere; }
#key { white-space: pre-wrap; user-select: all; }
#correction { flex: 1; min-width: 0; }
dialog form { display: flex; gap: 6px; }
</style>
<h1 id="title"></h1>
<noscript>This page needs JavaScript to show its labels.</noscript>
<header>
  <div id="figures" class="card"></div>
  <div id="confidences" class="card">
    <b>Confidence</b><span id="legend" class="faint"></span>
    <div id="bars"></div>
    <div class="axis faint">
      <span>0</span><span>0.25</span><span>0.5</span><span>0.75</span><span>1</span>
    </div>
  </div>
</header>
<nav>
  <button id="classes">Classes</button>
  <button id="changes">Changed class</button>
  <input id="search" type="search" placeholder="Find a class or a key" aria-label="Find">
  <select id="order" aria-label="Order">
    <option value="largest">Largest first</option>
    <option value="smallest">Smallest first</option>
    <option value="doubtful">Least confident first</option>
    <option value="number">By number</option>
    <option value="moved">Largest change first</option>
  </select>
  <span id="found" class="faint"></span>
  <button id="download" class="primary"></button>
</nav>
<p id="note" class="faint"></p>
<main id="list"></main>
<button id="more">Show more</button>
<dialog id="dialog" class="card">
  <img id="large" alt="">
  <p><code id="key"></code></p>
  <p id="details" class="faint"></p>
  <form id="form">
    <input id="correction" list="choices" placeholder="The right class" aria-label="The right class"
      autocomplete="off" autofocus>
    <datalist id="choices"></datalist>
    <button class="primary">Set</button>
    <button id="exclude" type="button">Exclude</button>
    <button id="undo" type="button">Undo</button>
    <button id="close" type="button">Close</button>
  </form>
</dialog>
)html";

}  // namespace ladle
