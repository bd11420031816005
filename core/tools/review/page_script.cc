#include "core/tools/review/page_parts.h"

namespace ladle {

constexpr std::string_view kPageScript = R"js(
'use strict';
const $ = id => document.getElementById(id);
const data = JSON.parse($('data').textContent);
const pictures = new Map(data.pictures.map(picture => [picture.index, picture]));
// By record: the class that the reader has chosen for it, or EXCLUDED.
const corrections = new Map();
const EXCLUDED = {};
// Boxes and masks cannot be redrawn here, so their records can only be excluded.
const countsRecords = data.unit[0] === 'record';
const CARDS_AT_A_TIME = 40;
const CHOICES_SHOWN = 30;
let showsChanges = false;
let waiting = [];
let opened = null;
let hasUnsavedWork = false;

// Text from the data only ever enters the page here or as textContent, so it is never markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}
const numbers = new Intl.NumberFormat('en', {maximumFractionDigits: 3});
const counted = (count, one, many) => `${numbers.format(count)} ${count === 1 ? one : many}`;
const nameOf = entry => entry.name || `class ${entry.label}`;
const sourceOf = picture => `data:image/jpeg;base64,${picture.jpeg}`;
const colours = new Map(data.classes.map(entry => [entry.label, entry.colour]));
function swatch({label}) {
  if (!colours.get(label)) return '';
  const made = element('i', 'swatch');
  made.style.background = colours.get(label);
  return made;
}
const heading = entry => [
  swatch(entry), element('bdi', '', nameOf(entry)),
  entry.name ? element('span', 'faint', ` #${entry.label}`) : ''];

function drawSummary() {
  document.title = $('title').textContent = data.title;
  for (const [what, value] of data.figures) {
    $('figures').append(
        element('div', '', element('b', '', numbers.format(value)), element('span', 'faint', what)));
  }
  const tallest = Math.max(1, ...data.histograms.flatMap(series => series.counts));
  const bins = data.histograms[0].counts.length;
  for (let bin = 0; bin < bins; ++bin) {
    const column = $('bars').appendChild(element('div', ''));
    column.title = `${(bin / bins).toFixed(2)} to ${((bin + 1) / bins).toFixed(2)}`;
    data.histograms.forEach(({name, counts}, i) => {
      const bar = column.appendChild(element('i', `series${i}`));
      bar.style.height = counts[bin] ? `max(1px, ${100 * counts[bin] / tallest}%)` : 0;
      column.title += `\n${name}: ${numbers.format(counts[bin])}`;
    });
  }
  data.histograms.forEach(({name}, i) => $('legend').append(element('i', `series${i}`), name));
}

function markTile(tile) {
  const correction = corrections.get(tile.picture.index);
  tile.classList.toggle('marked', correction !== undefined);
  tile.querySelector('.caption').textContent = correction === undefined ? tile.confidence :
      correction === EXCLUDED ? 'excluded' : `→ ${nameOf(correction)}`;
}

function tilesOf(examples, entry, hasChanged) {
  return element('div', 'tiles', ...examples.map(example => {
    const picture = pictures.get(example.index);
    const image = picture.jpeg ?
        Object.assign(new Image(), {src: sourceOf(picture), alt: ''}) :
        element('span', 'damaged', 'damaged image');
    const key = element('span', 'key faint', element('bdi', '', picture.key));
    const tile = element('button', 'tile', image, element('span', 'caption'), key);
    const confidence =
        (hasChanged ? `${example.was.toFixed(3)} → ` : '') + example.confidence.toFixed(3);
    Object.assign(tile, {picture, confidence, title: picture.key});
    tile.onclick = () => openDialog(picture, `${nameOf(entry)}, confidence ${confidence}`);
    markTile(tile);
    return tile;
  }));
}

function classCard(entry) {
  const facts = [counted(entry.count, ...data.unit)];
  if ('was' in entry) facts[0] += ` (was ${numbers.format(entry.was)})`;
  if (entry.count) facts.push(`mean confidence ${entry.mean.toFixed(3)}`);
  const end = (title, examples) => examples?.length ?
      element('div', '', element('h3', '', title), tilesOf(examples, entry, false)) : '';
  return element(
      'section', 'card', element('h2', '', ...heading(entry)),
      element('div', 'faint', facts.join(' · ')),
      element('div', 'ends', end('Most confident', entry.most),
              end(entry.count === 1 ? 'The only one' : 'Least confident', entry.least)));
}

function changeCard({from, to, count, examples}) {
  const part = countsRecords && examples.length < count ?
      `, of which the ${examples.length} most confident` : '';
  return element(
      'section', 'card', element('h2', '', ...heading(from), ' → ', ...heading(to)),
      element('h3', '', counted(count, ...data.unit) + part), tilesOf(examples, to, true));
}

const ORDERS = {
  largest: entry => -entry.count,
  smallest: entry => entry.count,
  doubtful: entry => entry.count ? entry.mean : Number.MAX_VALUE,
  number: entry => entry.label,
  moved: entry => -Math.abs(entry.count - entry.was),
};

function drawList() {
  const wanted = $('search').value.trim().toLowerCase();
  const isNamed = entry =>
      String(entry.label) === wanted || nameOf(entry).toLowerCase().includes(wanted);
  // A number is that of a class, although most keys have digits too.
  const hasKey = (examples = []) => !/^\d{1,5}$/.test(wanted) &&
      examples.some(example => pictures.get(example.index).key.toLowerCase().includes(wanted));
  const rank = ORDERS[$('order').value];
  waiting = showsChanges ?
      data.changes.filter(c => isNamed(c.from) || isNamed(c.to) || hasKey(c.examples)) :
      data.classes.filter(c => isNamed(c) || hasKey(c.most) || hasKey(c.least))
          .sort((a, b) => rank(a) - rank(b));
  $('found').textContent = showsChanges ? counted(waiting.length, 'flow', 'flows') :
                                          counted(waiting.length, 'class', 'classes');
  $('note').textContent = `Click an image to ${countsRecords ? 'correct' : 'exclude'} it. ` +
      (showsChanges ? data.noteOnChanges : data.noteOnClasses);
  $('classes').ariaPressed = !showsChanges;
  $('changes').ariaPressed = showsChanges;
  $('order').hidden = showsChanges;
  $('list').replaceChildren();
  drawMore();
}

// Cards are made as the reader scrolls, so that the page opens at once with any number of classes.
const nearEnd = new IntersectionObserver(
    entries => entries.at(-1).isIntersecting && drawMore(), {rootMargin: '1000px'});
function drawMore() {
  $('list').append(...waiting.splice(0, CARDS_AT_A_TIME).map(showsChanges ? changeCard : classCard));
  $('more').hidden = waiting.length === 0;
  // A new observation reports again if the end is still near.
  nearEnd.disconnect();
  nearEnd.observe($('more'));
}

function openDialog(picture, details) {
  opened = picture;
  $('large').hidden = !picture.jpeg;
  if (picture.jpeg) $('large').src = sourceOf(picture);
  $('key').textContent = picture.key;
  $('details').textContent = `Record ${picture.index}: ${details}. ${picture.error}`;
  $('undo').hidden = !corrections.has(picture.index);
  $('correction').value = '';
  offerChoices();
  $('dialog').showModal();
}

// Names need not be unique, so a choice has the number too.
const choiceOf = entry => entry.name ? `${entry.name} #${entry.label}` : `#${entry.label}`;
function matchingClasses() {
  const typed = $('correction').value.trim().toLowerCase();
  const number = /#(\d+)$/.exec(typed);
  if (number) return data.classes.filter(entry => entry.label === Number(number[1]));
  const exact = data.classes.filter(entry => (entry.name.toLowerCase() || String(entry.label)) === typed);
  return exact.length ? exact : data.classes.filter(entry => choiceOf(entry).toLowerCase().includes(typed));
}

function offerChoices() {
  const matches = matchingClasses();
  $('choices').replaceChildren(
      ...matches.slice(0, CHOICES_SHOWN).map(entry => new Option('', choiceOf(entry))));
  $('correction').setCustomValidity(matches.length === 1 ? '' : 'Choose one class of the list');
}

function correct(correction) {
  if (correction) corrections.set(opened.index, correction);
  else corrections.delete(opened.index);
  hasUnsavedWork = corrections.size > 0;
  document.querySelectorAll('.tile').forEach(markTile);
  drawDownload();
  $('dialog').close();
}

function drawDownload() {
  $('download').hidden = corrections.size === 0;
  $('download').textContent = `Download ${counted(corrections.size, 'correction', 'corrections')}`;
}

// As in an export, an apostrophe keeps a spreadsheet from running or converting text.
function correctionsAsCsv() {
  const cell = text => `"'${text.replaceAll('"', '""')}"`;
  const verdict = correction => correction === EXCLUDED ? 'exclude' : `number:${correction.label}`;
  const rows = [...corrections].map(([index, correction]) =>
      `${cell(pictures.get(index).key)},${verdict(correction)}`);
  return ['\ufeffkey,correction', ...rows, ''].join('\r\n');
}

$('download').onclick = () => {
  const href = URL.createObjectURL(new Blob([correctionsAsCsv()], {type: 'text/csv'}));
  Object.assign(element('a', ''), {href, download: 'corrections.csv'}).click();
  hasUnsavedWork = false;
};
$('form').onsubmit = event => {
  event.preventDefault();
  correct(matchingClasses()[0]);
};
$('correction').oninput = offerChoices;
$('exclude').onclick = () => correct(EXCLUDED);
$('undo').onclick = () => correct(null);
$('close').onclick = () => $('dialog').close();
$('classes').onclick = $('changes').onclick = event => {
  showsChanges = event.target === $('changes');
  drawList();
};
$('search').oninput = $('order').onchange = drawList;
$('more').onclick = drawMore;
addEventListener('beforeunload', event => hasUnsavedWork && event.preventDefault());

if (data.histograms.length === 1) {
  $('classes').hidden = $('changes').hidden = true;
  $('order').querySelector('[value=moved]').remove();
}
if (!countsRecords) $('form').querySelectorAll('input, .primary').forEach(e => e.hidden = true);
drawSummary();
drawDownload();
drawList();
)js";

}  // namespace ladle
