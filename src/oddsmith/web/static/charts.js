// Draws each `data-chart` from its definition and the page's rows. Nothing from the ledger is ever parsed as markup.
const views = new Map();
let library;

function load() {
  const script = Object.assign(document.createElement("script"), { src: "/static/vega.js" });
  const loaded = new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror })));
  return Promise.all([fetch(`${location.origin}/static/charts.json`).then((reply) => reply.json()), loaded]);
}

function datasets(element) {
  const { columns, series, levels } = JSON.parse((document.getElementById(element.dataset.rows) ?? element).dataset.plot);
  const cells = (row) => Object.fromEntries(columns.map((name, place) => [name, row[place] * (name === "at" ? 1000 : 1)]));
  const rows = series.flatMap(({ name, kind, colour, rows }) =>
    rows.map((row) => ({ name, kind, colour: `var(--${colour})`, ...cells(row) })),
  );
  return { rows, levels };
}

// A title that ends in a colon labels its value.
function tooltip(_, event, __, values) {
  const tip = document.getElementById("tip");
  tip.hidden = !values;
  if (!values) return;
  tip.textContent = Object.entries(values).map(([title, value]) => (title.endsWith(":") ? `${title} ${value}` : value)).join("\n");
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${event.clientY - tip.offsetHeight - 12}px`;
}

export async function draw() {
  for (const [element, view] of views) {
    if (!element.isConnected && views.delete(element)) view.finalize();
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    const [definitions] = await (library ??= load());
    const data = datasets(element);
    if (views.has(element)) {
      const view = views.get(element).data("rows", data.rows);
      await view.resize().runAsync();
    } else {
      const spec = structuredClone(definitions[element.dataset.chart]);
      spec.datasets = { ...spec.datasets, ...data };
      // Expressions are interpreted, since the page's policy forbids making code from text.
      const options = { mode: "vega-lite", ast: true, renderer: "svg", actions: false, defaultStyle: false, tooltip };
      options.logLevel = 1; // errors only: a layer with no rows is no cause for a warning
      views.set(element, (await vegaEmbed(element, spec, options)).view);
    }
    element.dataset.drawn = "";
  }
}
