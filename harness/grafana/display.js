// Reads [panel, series] pairs, and prints what Grafana's own code would show for each.

const { JSDOM } = require("jsdom");

const { window } = new JSDOM("", { url: "http://127.0.0.1/" });
Object.assign(globalThis, { window, document: window.document, self: window });
globalThis.navigator ??= window.navigator;
const grafana = require("@grafana/data");

const theme = grafana.createTheme();
const colours = ["green", "orange", "red", "text"];

function shown([panel, series]) {
  const config = panel.fieldConfig.defaults;
  const data = series.map(([name, value]) => {
    const field = { name, type: "number", values: [value], config };
    return { length: 1, fields: [{ ...field, display: grafana.getDisplayProcessor({ field, theme }) }] };
  });
  const options = { data, theme, fieldConfig: panel.fieldConfig, reduceOptions: panel.options.reduceOptions };
  return grafana.getFieldDisplayValues({ ...options, replaceVariables: (text) => text }).map(({ display }) => ({
    title: display.title,
    text: grafana.formattedValueToString(display),
    colour: colours.find((name) => theme.visualization.getColorByName(name) === display.color) ?? display.color,
  }));
}

console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(shown)));
