// page.cjs FILE ROUNDS QUERY...: prints, for each round, the milliseconds until the page is drawn and until the slowest
// search's answer is.
"use strict";

const { pathToFileURL } = require("node:url");
const { launch } = require("../tests/browser/browser.cjs");

const [file, rounds, ...queries] = process.argv.slice(2);

// Runs in the page. Without a query it counts from the start of loading.
async function untilDrawn(query) {
  const start = query ? performance.now() : 0;
  if (query) Object.assign(document.getElementById("search"), { value: query }).dispatchEvent(new Event("input"));
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  if (!document.querySelector(query ? "#matches" : ".step").textContent) throw new Error("the page shows nothing");
  return performance.now() - start;
}

async function main() {
  const [browser, times] = [await launch(), { open: [], search: [] }];
  for (let round = 0; round < Number(rounds); round++) {
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, offline: true });
    await page.goto(pathToFileURL(file).href);
    times.open.push(await page.evaluate(untilDrawn));
    const searches = [];
    for (const query of queries) searches.push(await page.evaluate(untilDrawn, query));
    times.search.push(Math.max(...searches));
    await page.close();
  }
  await browser.close();
  console.log(JSON.stringify(times));
}

main();
