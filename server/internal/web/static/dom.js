export const byId = (id) => document.getElementById(id);

// Strings become text nodes, so nothing that a user has named is ever read as markup.
export function element(tag, properties, ...children) {
  const { style, ...others } = properties;
  const made = Object.assign(document.createElement(tag), others);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

// Leaves equal content alone, which keeps a reader's selection and a screen reader's place.
export function fill(id, ...children) {
  const target = byId(id);
  const draft = target.cloneNode(false);
  draft.append(...children);
  if (!draft.isEqualNode(target)) target.replaceChildren(...draft.childNodes);
}

export const number = (n, decimals = 0) => n.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(Math.max(0, seconds) / size)} ${unit}`;
}

export function moment(seconds, now) {
  const at = new Date(seconds * 1000);
  const today = at.toDateString() === new Date(now * 1000).toDateString();
  return at.toLocaleString("en-GB", { hour: "2-digit", minute: "2-digit", ...(today ? {} : { day: "numeric", month: "short" }) });
}
