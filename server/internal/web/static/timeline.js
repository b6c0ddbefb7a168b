import { byId, count, element, fill, moment } from "./dom.js";

const steps = [60, 300, 900, 1800, 3600, 2 * 3600, 4 * 3600, 12 * 3600, 86400, 2 * 86400];

export function showTimeline({ timeline, leftOut }, now) {
  const ahead = Math.min(7 * 86400, Math.max(600, ...timeline.map((bar) => bar.end - now))) * 1.04;
  const behind = Math.min(ahead, Math.max(ahead / 12, ...timeline.map((bar) => now - bar.start)));
  const at = (time) => Math.min(100, Math.max(0, 100 * (time - now + behind) / (ahead + behind)));
  const step = steps.find((seconds) => ahead / seconds <= 7);

  const ticks = [element("span", { style: { left: `${at(now)}%` } }, "now")];
  for (let offset = step; offset < ahead * 0.97; offset += step) {
    const text = step < 3600 ? `${offset / 60} min` : step < 86400 ? `${offset / 3600} h` : `${offset / 86400} d`;
    ticks.push(element("span", { style: { left: `${at(now + offset)}%` } }, `+${text}`));
  }
  fill("axis", ...(timeline.length ? ticks : []));
  byId("timeline").style.setProperty("--now", `${at(now)}%`);

  fill("bars", ...timeline.map((bar) => {
    const when = `${bar.kind} from ${moment(bar.start, now)}${bar.end ? ` to ${moment(bar.end, now)}` : ", with no walltime"}`;
    const style = { left: `${Math.min(99, at(bar.start))}%`, right: `${bar.end ? 100 - at(bar.end) : 0}%` };
    return element("li", { title: `${bar.label}: ${when}` },
      element("span", {}, bar.label),
      element("span", { className: "number quiet" }, bar.gpus ? count(bar.gpus, "GPU") : count(bar.cores, "core")),
      element("div", { className: "track", role: "img", ariaLabel: when }, element("i", { className: bar.kind + (bar.end ? "" : " endless"), style })));
  }));
  fill("left-out", leftOut ? `And ${count(leftOut, "smaller or later one")}. The filter below finds any.` : timeline.length ? "" : "Nothing to show.");
}
