// The SVG and Mermaid forms, as a browser draws them.
"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { test } = require("node:test");
const { drawn, misplaced, newPage } = require("./support.cjs");

for (const name of ["pve-3node", "failed-run"]) {
  test(`${name}.svg has no overlap`, async () => {
    const { page, open, assertQuiet } = await newPage();
    await open(`${name}.svg`);
    assert.deepEqual(await page.evaluate(misplaced), []);
    const { width, height } = await page.locator("svg").boundingBox();
    await page.setViewportSize({ width: Math.ceil(width), height: Math.ceil(height) });
    await page.screenshot({ path: drawn(`${name}.svg.png`) });
    assertQuiet();
  });

  test(`Mermaid draws every step of ${name}`, async () => {
    const { page, assertQuiet } = await newPage();
    await page.addScriptTag({ path: require.resolve("mermaid/dist/mermaid.min.js") });
    const chart = fs.readFileSync(drawn(`${name}.mermaid`), "utf8");
    await page.evaluate(async (chart) => (document.body.innerHTML = (await mermaid.render("chart", chart)).svg), chart);
    assert.equal(await page.locator(".node").count(), chart.split(":::").length - 1);
    // Mermaid wraps a label at its spaces.
    const unspaced = (text) => text.replaceAll(" ", "");
    const text = unspaced(await page.locator("#chart").textContent());
    if (name === "failed-run") assert.ok(text.includes(unspaced(process.env.KFLOW_PARAM_ODD)) && text.includes("vialb"));
    await page.screenshot({ path: drawn(`${name}.mermaid.png`) });
    assertQuiet();
  });
}
