// Keeps the page up with the ledger: the trail takes new lines, and any other page is fetched again.
import { draw } from "./charts.js";

const REFRESH_MS = 4000, IDLE_MS = 60000, MOST_LINES = 200;
const main = document.querySelector("main"), button = document.getElementById("follow"), trail = document.getElementById("trail");
const WORDS = { following: "Updating", paused: "Paused", lost: "Not connected" };
const unfinished = (page) => page.querySelector("[data-unfinished]") !== null;
let source, seen = main.dataset.entries, paused = sessionStorage.paused === "true";
let stale = unfinished(document), fetchedAt = Date.now();

function show(state) {
  Object.assign(button, { hidden: false, textContent: WORDS[state], title: paused ? "Resume updates" : "Pause updates" });
  button.dataset.state = state;
}

function addLines({ data }) {
  const list = trail.querySelector("ol"), arrived = document.createElement("template");
  arrived.innerHTML = data; // the server's own markup, with every value escaped
  const lines = [...arrived.content.children].filter((line) => !document.getElementById(line.id));
  for (const line of lines) line.classList.add("new");
  list.prepend(...lines);
  trail.querySelector(".empty")?.remove();
  if (list.children.length < MOST_LINES) return;
  while (list.children.length > MOST_LINES) list.lastElementChild.remove();
  const older = new URL(location.href);
  older.searchParams.set("before", list.lastElementChild.id.replace("entry-", ""));
  if (!trail.querySelector("[rel=next]")) trail.insertAdjacentHTML("beforeend", '<p class="pager"><a rel="next">Older →</a></p>');
  trail.querySelector("[rel=next]").href = older;
}

// A browser allows few connections to one host, so a hidden tab gives up its own.
function connect() {
  source?.close();
  if (paused || document.hidden) return show("paused");
  const address = new URL(trail?.dataset.events ?? "/events", location.origin);
  address.searchParams.set("after", seen);
  source = new EventSource(address);
  source.onopen = () => show("following");
  source.onerror = () => show("lost");
  source.addEventListener("lines", addLines);
  source.addEventListener("credit", ({ data }) => (document.getElementById("credit").textContent = data));
  source.addEventListener("grew", ({ lastEventId }) => ([seen, stale] = [lastEventId, true]));
}

function inUse() {
  const focused = document.activeElement, typing = focused !== main && main.contains(focused) && focused.matches(":focus-visible");
  return typing || !getSelection().isCollapsed || !document.getElementById("tip").hidden;
}

async function refresh() {
  [stale, fetchedAt] = [false, Date.now()];
  const reply = await fetch(location.origin + location.pathname + location.search); // an address may hold a password
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh) return;
  document.title = page.title;
  document.getElementById("mode").replaceWith(page.getElementById("mode"));
  stale ||= unfinished(page);
  if (trail) return main.querySelector("footer span").replaceWith(fresh.querySelector("footer span"));
  if (inUse()) return (stale = true);
  for (const open of main.querySelectorAll("details[open]")) page.getElementById(open.id)?.setAttribute("open", "");
  const scrolled = scrollY;
  for (const chart of fresh.querySelectorAll("[data-chart]")) {
    const drawn = document.getElementById(chart.id);
    if (!drawn) continue;
    Object.assign(drawn.dataset, chart.dataset);
    chart.replaceWith(drawn);
  }
  main.replaceChildren(...fresh.children);
  scrollTo(scrollX, scrolled);
  await draw();
}

async function keepFresh() {
  if (source?.readyState === EventSource.CLOSED) connect(); // a browser gives up after an error status
  const due = stale || Date.now() - fetchedAt > IDLE_MS;
  if (due && !paused && !document.hidden && !inUse()) await refresh().catch(() => (stale = true));
  setTimeout(keepFresh, REFRESH_MS);
}

button.onclick = () => {
  sessionStorage.paused = paused = !paused;
  connect();
};
document.addEventListener("visibilitychange", connect);
addEventListener("scroll", () => (document.getElementById("tip").hidden = true), { passive: true });
const current = document.querySelector("nav [aria-current]");
current?.closest(".links").scrollTo(current.offsetLeft - 120, 0);
connect();
setTimeout(keepFresh, REFRESH_MS);
await draw();
