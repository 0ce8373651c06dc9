// A person at a phone or a desk, with the graph's page in front of them.
"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { drawn, misplaced, newPage } = require("./support.cjs");

const axe = require("node:fs").readFileSync(require.resolve("axe-core/axe.min.js"), "utf8");

class Screen {
  constructor(name, { page, open, assertQuiet }) {
    Object.assign(this, { name, page, load: open, assertQuiet });
    this.isPhone = page.viewportSize().width < 500;
  }

  async open(name) {
    await this.load(`${name}.html`);
  }

  card(name) {
    return this.page.locator(".step", { has: this.page.locator(".title", { hasText: name }) });
  }

  text(selector) {
    return this.page.locator(selector).innerText();
  }

  // The graph pans to what has the focus, as it does for someone who uses the keyboard.
  async choose(locator) {
    await this.page.keyboard.press("Shift");
    await locator.focus();
    await (this.isPhone ? locator.tap() : locator.click());
  }

  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  async search(query) {
    await this.press("/");
    await this.page.keyboard.insertText(query);
  }

  focused() {
    return this.page.evaluate(() => document.activeElement.id || document.activeElement.innerText);
  }

  // The names on the cards that are not dimmed.
  bright() {
    return this.page.$$eval(".step", (cards) => {
      const bright = cards.filter((card) => getComputedStyle(card).opacity === "1");
      return bright.map((card) => card.querySelector(".title").lastChild.textContent);
    });
  }

  // Moves fingers, each along its list of points.
  async touch(...fingers) {
    const session = await this.page.context().newCDPSession(this.page);
    for (const turn of fingers[0].keys()) {
      const touchPoints = fingers.map((points, id) => ({ id, x: points[turn][0], y: points[turn][1] }));
      await session.send("Input.dispatchTouchEvent", { type: turn === 0 ? "touchStart" : "touchMove", touchPoints });
    }
    await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
    await session.detach();
  }

  // Nothing overlaps or sticks out sideways, and axe finds no serious fault. It leaves a screenshot.
  async assertUsable(state) {
    await this.page.screenshot({ path: drawn(`${state}.${this.name}.png`) });
    assert.deepEqual(await this.page.evaluate(misplaced), []);
    const tooWide = await this.page.$$eval("html, header, nav, #results, #details, #timeline", (areas) =>
      areas.filter((area) => area.scrollWidth > area.clientWidth || area.getBoundingClientRect().right > innerWidth).map((area) => area.id || area.tagName),
    );
    assert.deepEqual(tooWide, []);
    const { violations } = await this.page.evaluate(`${axe}; axe.run({ resultTypes: ["violations"] })`);
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    assert.deepEqual(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), []);
  }
}

// Runs each case at each size and in each theme.
exports.onEachScreen = (cases) => {
  for (const [width, height] of [[390, 844], [1440, 900]]) {
    for (const colorScheme of ["light", "dark"]) {
      describe(`at ${width} px, ${colorScheme}`, () => {
        let opened;
        for (const [name, play] of Object.entries(cases)) {
          test(name, async () => {
            opened ??= await newPage({ viewport: { width, height }, colorScheme, hasTouch: true });
            const screen = new Screen(`${width}-${colorScheme}`, opened);
            await play(screen, screen.page);
            screen.assertQuiet();
          });
        }
      });
    }
  }
};
