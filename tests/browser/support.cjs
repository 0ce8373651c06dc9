// Opens the files that `run` drew. Any console error or request fails the test.
"use strict";

const assert = require("node:assert/strict");
const path = require("node:path");
const { after } = require("node:test");
const { pathToFileURL } = require("node:url");
const { launch } = require("./browser.cjs");

const browser = launch();
after(async () => (await browser).close());

const drawn = (name) => path.join(process.env.PAGES, name);

async function newPage(options) {
  const page = await (await browser).newPage({ offline: true, ...options });
  page.setDefaultTimeout(60_000);
  const complaints = [];
  let url;
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("request", (request) => request.url() !== url && complaints.push(`it asked for ${request.url()}`));
  return {
    page,
    open: (name) => page.goto((url = pathToFileURL(drawn(name)).href)),
    assertQuiet: () => assert.deepEqual(complaints.splice(0), []),
  };
}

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

module.exports = { drawn, misplaced, newPage };
