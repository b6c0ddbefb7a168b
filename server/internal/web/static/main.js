import { byId, count, duration, element, fill, moment, number } from "./dom.js";
import { showMap } from "./map.js";
import { showTimeline } from "./timeline.js";

const everyMillis = 2000;
const states = { Q: "queued", H: "held", W: "waiting", B: "begun" };
const cell = (...content) => element("td", {}, ...content);
const figure = (text) => element("td", { className: "number" }, text);
let page = 0;
let latest; // the refresh that counts
let timer;

function showOverview(overview) {
  const { busy = 0, idle = 0, offline = 0 } = overview.gpus;
  const figures = {
    "GPUs busy": `${number(busy)} of ${number(busy + idle + offline)}`, "GPUs idle": number(idle), "GPUs offline": number(offline),
    "jobs running": number(overview.running), "jobs waiting": number(overview.waiting), hosts: number(overview.hosts.length),
  };
  document.title = `${overview.name} · Kerf`;
  fill("name", overview.name);
  fill("figures", ...Object.entries(figures).map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))));
  byId("exposed").hidden = !overview.exposed;
  byId("private").hidden = !overview.private;
  byId("queue").hidden = byId("timeline").hidden = overview.private;
  showMap(overview);
  showIdle(overview.idle ?? [], overview.busyHours);
  fill("lacking", overview.lacking ?? "");
  byId("lacking").hidden = !overview.lacking;
}

function showIdle(causes, busyHours) {
  const total = causes.reduce((sum, { hours }) => sum + hours, 0);
  const decimals = total < 10 ? 2 : total < 1000 ? 1 : 0;
  fill("causes", ...causes.map(({ cause, hours, now }) => element("tr", {},
    cell(cause, element("div", { className: "share", style: { width: `${total && 100 * hours / total}%` } })),
    figure(number(hours, decimals)), figure(number(now)))));
  const all = total + busyHours;
  fill("busy", all ? `Busy for ${number(busyHours, decimals)} of ${number(all, decimals)} recorded GPU-hours (${number(100 * busyHours / all)}%).` : "No GPU time is recorded yet.");
}

function showQueue(found, now) {
  page = found.page;
  fill("waiting", ...found.queue.map((job) => element("tr", {},
    cell(job.count > 1 ? `${job.id} × ${number(job.count)}` : job.id), element("td", { title: job.name }, job.name),
    cell(job.user), cell(job.queue), cell(states[job.state] ?? job.state),
    figure(number(job.gpus)), figure(number(job.cores)), figure(duration(now - job.since)),
    cell(job.estimate ? moment(job.estimate, now) : "–"), cell(job.reason))));
  fill("pages", count(found.matches, "row") + (found.pages > 1 ? `, page ${number(page + 1)} of ${number(found.pages)}` : ""));
}

// Addresses are relative, so the page works under any prefix of a proxy.
async function get(path, signal) {
  const response = await fetch(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(15000)]) });
  if (!response.ok) throw new Error((await response.text()).slice(0, 200));
  return response.json();
}

async function refresh() {
  clearTimeout(timer);
  latest?.abort();
  const { signal } = (latest = new AbortController());
  try {
    const query = new URLSearchParams({ filter: byId("filter").value, page });
    const [overview, found] = await Promise.all([get("data/overview", signal), get(`data/jobs?${query}`, signal)]);
    showOverview(overview);
    showTimeline(found, overview.time);
    showQueue(found, overview.time);
    report(false, "Live");
  } catch (error) {
    if (signal.aborted) return;
    report(true, `Not live: ${error.name === "Error" ? error.message : "the server does not answer"}`);
  }
  if (!document.hidden) timer = setTimeout(refresh, everyMillis);
}

function report(stale, text) {
  document.body.classList.toggle("stale", stale);
  fill("status", text);
}

function turnTo(wanted, delay = 0) {
  page = Math.max(0, wanted);
  latest?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

byId("filter").addEventListener("input", () => turnTo(0, 150));
byId("previous").addEventListener("click", () => turnTo(page - 1));
byId("next").addEventListener("click", () => turnTo(page + 1));
document.addEventListener("visibilitychange", refresh);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("filter")) return;
  event.preventDefault();
  byId("filter").focus();
});
refresh();
