// The server draws everything. This fetches the slow parts, keeps pages fresh, and says how fresh they are.

const GONE = "The console is not answering. Check that it is still running in your terminal.";
const SLOW = "AWS or the console is slow to answer. Still trying.";
const GIVE_UP_MS = 60_000;
const LATE_MS = 4_000; // Past the time at which a refresh was due.
const FOCUSABLE = "a, button, summary";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function fetchPage(url) {
  let response, text;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(GIVE_UP_MS) });
    text = await response.text();
  } catch {
    throw new Error(GONE);
  }
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) throw new Error(page.getElementById("problem")?.textContent ?? GONE);
  return page;
}

// Changes only what differs, so that selected text, an open panel and a scrolled box stay as they are.
function update(node, fresh) {
  if (node.nodeName !== fresh.nodeName) return node.replaceWith(fresh);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.id !== fresh.id || node.dataset.part !== fresh.dataset.part) return node.replaceWith(fresh);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy" || node.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  if (!node.dataset.part && !node.isEqualNode(fresh)) updateChildren(node, fresh);
}

function updateChildren(node, fresh) {
  const [old, wanted] = [[...node.childNodes], [...fresh.childNodes]];
  wanted.forEach((child, position) => (old[position] ? update(old[position], child) : node.append(child)));
  old.slice(wanted.length).forEach((child) => child.remove());
}

// Rows change places, so focus follows what the element says or links to, not its position.
function redraw(region, fresh) {
  const identity = (element) => element.getAttribute("href") ?? element.textContent;
  const focused = region.contains(document.activeElement) ? identity(document.activeElement) : null;
  updateChildren(region, fresh);
  if (focused === null || identity(document.activeElement) === focused) return;
  document.activeElement.blur();
  [...region.querySelectorAll(FOCUSABLE)].find((each) => identity(each) === focused)?.focus({ preventScroll: true });
}

// What is known of each part: the version that it shows, when that was read, and whether it is being read.
// `outdatedAt` is when a refresh showed that version to be old.
const parts = new WeakMap();

// A part may end in a link to more of it, which is how a long search streams.
async function load(part) {
  const state = parts.get(part) ?? { readAt: Date.now() };
  const version = part.dataset.version;
  if ("version" in state && state.version !== version) state.outdatedAt = Date.now();
  // An index lags, so a part is read once more after the change that made it stale.
  parts.set(part, Object.assign(state, { busy: true, again: "version" in state && state.version !== version }));
  try {
    redraw(part, (await fetchPage(part.dataset.part)).body);
    for (let more; part.isConnected && (more = part.querySelector("[data-more]")); ) {
      more.replaceWith(...(await fetchPage(more.dataset.more)).body.childNodes);
    }
    Object.assign(state, { version, readAt: Date.now() });
  } catch (error) {
    const failure = document.getElementById("failed-part").content.firstElementChild.cloneNode(true);
    failure.firstElementChild.textContent = error.message;
    failure.lastElementChild.onclick = () => load(part);
    part.replaceChildren(failure);
    Object.assign(state, { again: true, readAt: undefined }); // It shows no figures that could be old.
  }
  Object.assign(state, { busy: false, outdatedAt: undefined });
}

function loadParts() {
  const isDue = (part, state = parts.get(part)) =>
    !state || (!state.busy && (state.again || "always" in part.dataset || state.version !== part.dataset.version));
  return Promise.all([...document.querySelectorAll("[data-part]")].filter((part) => isDue(part)).map(load));
}

const main = document.querySelector("main");
const freshness = { readAt: Date.now(), interval: 1000 * Number(main.dataset.refresh), problem: "" };

async function keepFresh() {
  while (freshness.interval) {
    await sleep(200);
    // A hidden tab would spend reads for nobody.
    if (document.hidden || Date.now() < (freshness.triedAt ?? freshness.readAt) + freshness.interval) continue;
    freshness.triedAt = Date.now();
    try {
      const fresh = (await fetchPage(location.href)).querySelector("main");
      redraw(main, fresh);
      Object.assign(freshness, { readAt: freshness.triedAt, interval: 1000 * Number(fresh.dataset.refresh), problem: "" });
      loadParts();
    } catch (error) {
      freshness.problem = error.message;
    }
  }
}

function showAge() {
  const trueAt = (part, state = parts.get(part)) => ("always" in part.dataset ? state?.readAt : state?.outdatedAt) ?? Infinity;
  const age = Date.now() - Math.min(freshness.readAt, ...[...document.querySelectorAll("[data-part]")].map((part) => trueAt(part)));
  const seconds = Math.floor(age / 1000);
  const ago = seconds < 120 ? `${seconds} s ago` : `${Math.floor(seconds / 60)} min ago`;
  const isLate = freshness.interval && age > freshness.interval + LATE_MS;
  const problem = freshness.problem || (isLate ? SLOW : "");
  const stale = document.getElementById("stale");
  document.getElementById("age").textContent = `Read ${ago}`;
  if (stale.textContent !== problem) stale.textContent = problem;
  stale.parentElement.classList.toggle("bad", Boolean(problem));
}

async function copy(button) {
  try {
    const response = await fetch(button.dataset.copy);
    if (!response.ok) throw new Error(response.statusText);
    // Unlike response.text(), this keeps a byte order mark.
    await navigator.clipboard.writeText(new TextDecoder("utf-8", { ignoreBOM: true }).decode(await response.arrayBuffer()));
    button.textContent = "Copied";
  } catch {
    button.textContent = "Not copied";
  }
  await sleep(1500);
  button.textContent = "Copy";
}

// Storage belongs to one port, so this lets a typed or saved address find the console's secret root.
function findRoot() {
  const { root, refused } = document.body.dataset;
  if (root) localStorage.setItem("root", root);
  const known = localStorage.getItem("root");
  if (refused !== undefined && known && !location.pathname.startsWith(known)) {
    location.replace(known + location.pathname.replace(/^\/[0-9a-f]{24}(?=\/|$)/, "") + location.search);
  }
}

addEventListener("submit", (event) => event.submitter?.setAttribute("aria-busy", "true"));
addEventListener("pageshow", () => document.querySelector("[aria-busy]")?.removeAttribute("aria-busy"));
addEventListener("click", (event) => {
  if (event.target.dataset?.copy) copy(event.target);
  if (event.target.id === "back") history.back();
  // A list is drawn after its page, too late for the browser to return to its place by itself.
  if (event.target.closest("a")) history.replaceState({ scrolled: scrollY }, "");
});
findRoot();
const cameFromAList = /\/(letters(\?|$)|incidents\/)/.test(document.referrer);
if (cameFromAList && history.length > 1) document.getElementById("back")?.removeAttribute("hidden");
loadParts().then(() => history.state?.scrolled && scrollTo(0, history.state.scrolled));
if (document.getElementById("age")) {
  showAge();
  setInterval(showAge, 500);
}
keepFresh();
