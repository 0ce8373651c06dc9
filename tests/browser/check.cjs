// Drives Chromium over the files that `run` drew, and leaves a screenshot beside each.
"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const folder = process.argv[2];
const odd = process.env.KFLOW_PARAM_ODD;
const shoot = (page, name) => page.screenshot({ path: path.join(folder, `${name}.png`) });

// Runs in the page: the steps that overlap another, or whose text sticks out of them.
function misplaced() {
  const steps = [...document.querySelectorAll(".step")];
  const boxes = steps.map((step) => step.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const texts = (step) => (step.tagName === "rect" ? step.parentNode.querySelectorAll("text") : step.children);
  const spills = (step, box) => [...texts(step)].some((text) => text.getBoundingClientRect().right > box.right + 1);
  const wrong = (step, index) => spills(step, boxes[index]) || boxes.some((box, other) => other !== index && meet(box, boxes[index]));
  return steps.length === 0 ? ["no steps"] : steps.filter(wrong).map((step) => step.parentNode.textContent);
}

async function checkFailedRun(page) {
  const details = page.locator("#details");
  assert.match(await details.innerText(), /failed on web3[^]*exit code 1/);
  assert.ok((await details.innerText()).includes(odd));
  assert.equal(await page.locator("img").count(), 0);
  assert.ok(!(await page.content()).includes(process.env.KFLOW_PARAM_KEY));
  await page.click("#show-timeline");
  assert.ok((await page.locator(".bar.critical").count()) > 3);
  await page.locator(".row", { hasText: "release.configure" }).click();
  assert.match(await details.innerText(), /undone on web3[^]*\+listen 8080[^]*Undo/);
  await page.click("#theme");
  await shoot(page, "failed-run.timeline");
  await page.click("#theme");
}

async function checkPage(page, name) {
  assert.deepEqual(await page.evaluate(misplaced), []);
  await shoot(page, `${name}.html`);
  if (name === "failed-run") await checkFailedRun(page);

  // By keyboard alone: Tab reaches the first step, Enter describes it, and the next stop unfolds its hosts.
  const first = page.locator(".step").first();
  await page.locator("#viewport").focus();
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.match(await page.locator("#details").innerText(), /Source\s+step /);
  for (const key of ["Escape", "Tab", "Enter"]) await page.keyboard.press(key);
  await first.locator(".hosts button").first().click();
  assert.match(await page.locator("#details h2").innerText(), /@/);
  assert.deepEqual(await page.evaluate(misplaced), []);
  await shoot(page, `${name}.unfolded`);

  const last = page.locator(".step").last();
  await page.keyboard.press("/");
  await page.keyboard.type((await last.locator(".title").innerText()).split(" ").pop());
  assert.match(await last.getAttribute("class"), /match/);
  await page.fill("#search", "no step has this in it");
  assert.equal(await page.locator("#matches").innerText(), "0 found");
  await page.fill("#search", "");

  await page.click("#fit");
  const fitted = await first.boundingBox();
  await page.click("#zoom-in");
  const zoomed = await first.boundingBox();
  assert.ok(zoomed.width > fitted.width * 1.2);
  const corner = await page.locator("#viewport").boundingBox();
  await page.mouse.move(corner.x + 2, corner.y + corner.height - 2);
  await page.mouse.down();
  await page.mouse.move(corner.x + 102, corner.y + corner.height - 2, { steps: 4 });
  await page.mouse.up();
  assert.equal(Math.round((await first.boundingBox()).x - zoomed.x), 100);
}

async function checkSvg(page, name) {
  assert.deepEqual(await page.evaluate(misplaced), []);
  const { width, height } = await page.locator("svg").boundingBox();
  await page.setViewportSize({ width: Math.ceil(width), height: Math.ceil(height) });
  await shoot(page, `${name}.svg`);
}

async function checkMermaid(page, name) {
  await page.addScriptTag({ path: require.resolve("mermaid/dist/mermaid.min.js") });
  const chart = fs.readFileSync(path.join(folder, `${name}.mermaid`), "utf8");
  await page.evaluate(async (chart) => (document.body.innerHTML = (await mermaid.render("chart", chart)).svg), chart);
  assert.equal(await page.locator(".node").count(), chart.split(":::").length - 1);
  // Mermaid wraps a label at its spaces.
  const unspaced = (text) => text.replaceAll(" ", "");
  if (name === "failed-run") assert.ok(unspaced(await page.locator("#chart").textContent()).includes(unspaced(odd)));
  await shoot(page, `${name}.mermaid`);
}

async function main() {
  const checks = { ".html": checkPage, ".svg": checkSvg, ".mermaid": checkMermaid };
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
  try {
    for (const file of fs.readdirSync(folder)) {
      const { name, ext } = path.parse(file);
      if (!checks[ext]) continue;
      const page = await browser.newPage({ viewport: { width: 1500, height: 900 }, offline: true });
      page.setDefaultTimeout(120_000);
      const url = pathToFileURL(path.join(folder, file)).href;
      const complaints = [];
      page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
      page.on("pageerror", (error) => complaints.push(error.message));
      page.on("request", (request) => request.url() !== url && complaints.push(`it asked for ${request.url()}`));
      process.stdout.write(`${file} `);
      if (ext !== ".mermaid") await page.goto(url);
      await checks[ext](page, name);
      assert.deepEqual(complaints, []);
      console.log("ok");
      await page.close();
    }
  } finally {
    await browser.close();
  }
}

main().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
