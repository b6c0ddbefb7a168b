// The map is one canvas, so that 10,000 vnodes cost no elements.
import { byId, count, element, fill } from "./dom.js";

const canvas = byId("map");
const legend = {
  free: "free", busy: "busy, no reading", working: "over 70% used", slack: "10–70%", unused: "under 10%",
  cores: "cores only", offline: "offline", down: "down",
};
let overview = { hosts: [] };
let cells = []; // in reading order
let size = 0;
let chosen = -1;

fill("legend", ...Object.entries(legend).map(([colour, text]) => element("li", {}, element("i", { style: { background: `var(--${colour})` } }), text)));

function colourOf({ state, use, gpu }) {
  if (state !== "busy") return state;
  if (!gpu) return "cores";
  if (use === undefined) return "busy";
  return use > 70 ? "working" : use < 10 ? "unused" : "slack";
}

// Hosts flow like words. Their names are dropped once the cells are too small to stand under them.
function layOut(pen, width) {
  const total = overview.hosts.reduce((sum, host) => sum + host.vnodes.length, 0);
  size = total <= 128 ? 28 : total <= 640 ? 16 : total <= 3000 ? 9 : 5;
  const named = size >= 16;
  const step = size + (named ? 2 : 1), gap = named ? 14 : 3, above = named ? 16 : 0;
  const labels = [];
  let x = 2, y = above + 2;
  cells = [];
  for (const host of overview.hosts) {
    const length = Math.max(host.vnodes.length * step, named ? pen.measureText(host.name).width : 0);
    if (x > 2 && x + length > width) [x, y] = [2, y + step + above + (named ? 6 : 1)];
    if (named) labels.push({ text: host.name, x, y: y - 4 });
    const end = x + length;
    host.vnodes.forEach((vnode, index) => {
      if (x + step > width) [x, y] = [2, y + step];
      cells.push({ host, vnode, index, x, y });
      x += step;
    });
    x = (end > width ? x : end) + gap;
  }
  return { labels, height: y + step + 2 };
}

function draw() {
  const width = byId("map-frame").clientWidth, pen = canvas.getContext("2d"), font = "11px system-ui, sans-serif";
  const style = getComputedStyle(canvas);
  const paint = Object.fromEntries([...Object.keys(legend), "quiet", "ink", "card"].map((name) => [name, style.getPropertyValue(`--${name}`)]));
  pen.font = font;
  const { labels, height } = layOut(pen, width);
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font, fillStyle: paint.quiet, strokeStyle: paint.card, lineWidth: size / 10 });
  for (const { text, x, y } of labels) pen.fillText(text, x, y);
  for (const cell of cells) drawCell(pen, paint, cell);
  if (cells[chosen]) {
    Object.assign(pen, { strokeStyle: paint.ink, lineWidth: 2 });
    pen.strokeRect(cells[chosen].x - 1, cells[chosen].y - 1, size + 2, size + 2);
  }
  fill("detail", describe(cells[chosen]));
}

function drawCell(pen, paint, { vnode, x, y }) {
  const colour = colourOf(vnode);
  const partly = colour === "free" || colour === "cores";
  pen.fillStyle = paint[partly ? "free" : colour];
  pen.fillRect(x, y, size, size);
  if (partly && vnode.held) {
    const filled = Math.ceil(size * vnode.held / vnode.cores);
    pen.fillStyle = paint.cores;
    pen.fillRect(x, y + size - filled, size, filled);
  }
  if (colour === "offline" || colour === "down") { // a slash, so that colour is not the only sign
    pen.beginPath();
    pen.moveTo(x, y + size);
    pen.lineTo(x + size, y);
    pen.stroke();
  }
}

function describe(cell) {
  if (!cell) return cells.length ? "Point at a vnode, or Tab to the map and use the arrow keys." : "No host has joined yet.";
  const { host, vnode, index } = cell;
  return [
    vnode.gpu ? `${host.name}[${index}]` : host.name,
    vnode.gpu && host.model,
    vnode.state,
    `${vnode.held ?? 0} of ${count(vnode.cores, "core")} held`,
    vnode.holder && `job ${overview.holders[vnode.holder - 1]}${vnode.jobs > 1 ? ` and ${count(vnode.jobs - 1, "other chunk")}` : ""}`,
    vnode.use !== undefined && `its GPUs ${vnode.use}% used`,
    vnode.comment,
  ].filter(Boolean).join(" · ");
}

function choose(index) {
  if (index === chosen || !cells[index]) return;
  chosen = index;
  draw();
}

// Returns the nearest cell in the next row up or down.
function across(direction) {
  const from = cells[chosen];
  const row = (direction > 0 ? cells.find((cell) => cell.y > from.y) : cells.findLast((cell) => cell.y < from.y))?.y;
  const distance = (cell) => (cell.y === row ? Math.abs(cell.x - from.x) : Infinity);
  return cells.reduce((best, cell, i) => (distance(cell) < distance(cells[best]) ? i : best), chosen);
}

const moves = {
  ArrowLeft: () => chosen - 1, ArrowRight: () => chosen + 1, ArrowUp: () => across(-1), ArrowDown: () => across(1),
  Home: () => 0, End: () => cells.length - 1,
};
canvas.addEventListener("keydown", (event) => {
  if (!moves[event.key] || event.altKey || !cells.length) return;
  event.preventDefault();
  choose(cells[chosen] ? moves[event.key]() : 0);
});
canvas.addEventListener("focus", () => choose(Math.max(chosen, 0)));
canvas.addEventListener("pointermove", ({ offsetX, offsetY }) =>
  choose(cells.findIndex(({ x, y }) => offsetX >= x && offsetX <= x + size && offsetY >= y && offsetY <= y + size)));
addEventListener("resize", draw);

export function showMap(latest) {
  overview = latest;
  draw();
}
