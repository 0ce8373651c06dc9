// What a reviewer, or someone in an incident, asks of the graph's page.
"use strict";

const assert = require("node:assert/strict");
const { onEachScreen } = require("./screen.cjs");
const { misplaced } = require("./support.cjs");

const { KFLOW_PARAM_ODD: odd, KFLOW_PARAM_KEY: key } = process.env;

onEachScreen({
  async "the card and the search name the host of a via"(screen) {
    await screen.open("plan");
    assert.match(await screen.card("drain").innerText(), /web1, web2, web3\s+via lb/);
    await screen.search("lb");
    assert.match(await screen.text("#results"), /host lb\s+2 steps; 3 steps via it[^]*release\.drain@web2\s+Undone automatically, via lb/);
    assert.deepEqual(await screen.bright(), ["migrate", "drain", "done"]);
    await screen.assertUsable("search");
  },

  async "one of a thousand hosts is found, with its steps and their results"(screen, page) {
    await screen.open("fleet-plan");
    await screen.search("web777");
    assert.match(await screen.text("#results"), /host web777\s+8 steps[^]*release\.configure@web777/);

    await screen.open("fleet-run");
    assert.match(await screen.text("#legend"), /1 failed[^]*1 undone/);
    assert.match(await screen.text("#details"), /failed on web777[^]*it is still broken/);
    await screen.search("web777");
    await screen.press("Enter");
    assert.match(await screen.text("#details"), /host web777[^]*greet\s+ok[^]*repair\.patch\s+undone[^]*repair\.verify\s+failed/);
    await screen.assertUsable("host");
    await screen.choose(page.locator("#details .entry", { hasText: "repair.patch" }));
    assert.match(await screen.text("#details"), /repair\.patch@web777[^]*\+web777/);
    await screen.press("Backspace");
    assert.match(await screen.focused(), /repair\.patch/);

    await screen.search("web77");
    assert.match(await screen.text("#results"), /host web77\s[^]*greet@web77\s/);
    await page.fill("#search", "web");
    assert.equal(await screen.text("#matches"), "1003 found");
    await page.fill("#search", "verify@web777");
    assert.match(await screen.text("#results"), /^1 found\s+✗ repair\.verify@web777\s+failed$/);
  },

  async "a failed run opens on its failure, in a panel that can be read"(screen, page) {
    await screen.open("failed-run");
    const details = await screen.text("#details");
    assert.match(await screen.text("#legend"), /Run rolled back in part; 14 steps stay/);
    assert.match(details, /failed on web3[^]*exit code 1/);
    assert.ok(details.includes(odd));
    assert.equal(await page.locator("img").count(), 0);
    assert.ok(!(await page.content()).includes(key));
    assert.ok((await page.locator("#details").boundingBox()).width >= 390);
    assert.ok((await page.locator("#viewport").boundingBox()).height >= 150);
    await screen.assertUsable("failed-run");
  },

  async "the graph is dragged from a card, and pinched"(screen, page) {
    await screen.open("plan");
    const title = screen.card("folder").locator(".title");
    const start = await title.boundingBox();
    const [x, y] = [start.x + 20, start.y + 8];
    await screen.touch([[x, y], [x + 20, y + 30], [x + 40, y + 60]]);
    const dragged = await title.boundingBox();
    assert.deepEqual([dragged.x - start.x, dragged.y - start.y].map(Math.round), [40, 60]);
    await page.mouse.move(x + 40, y + 60);
    await page.mouse.down();
    await page.mouse.move(x, y, { steps: 3 });
    await page.mouse.up();
    assert.equal(Math.round((await title.boundingBox()).x - start.x), 0);
    assert.ok(await page.locator("#details").isHidden());

    await screen.touch([[170, 400], [150, 400], [140, 400]], [[230, 400], [250, 400], [260, 400]]);
    assert.equal(Math.round((10 * (await title.boundingBox()).width) / start.width), 20);
    await page.click("#fit");
    const fitted = await title.boundingBox();
    await page.click("#zoom-in");
    assert.ok((await title.boundingBox()).width > fitted.width * 1.2);
    await screen.choose(title);
    assert.equal(await screen.text("#details h2"), "prepare.folder");
  },

  async "Escape ends a search, wherever the focus is"(screen, page) {
    await screen.open("failed-run");
    const whole = await screen.bright();
    for (const place of ["#search", "#found .entry", "#viewport"]) {
      await page.fill("#search", "legacy");
      assert.deepEqual(await screen.bright(), ["legacy"]);
      await page.locator(place).first().focus();
      await screen.press("Escape");
      assert.deepEqual(await screen.bright(), whole);
      assert.ok(await page.locator("#results").isHidden());
    }
    await page.fill("#search", "no step has (this in it");
    assert.equal(await screen.text("#matches"), "0 found");
  },

  async "each card says its way back in words"(screen, page) {
    await screen.open("outage-plan");
    const ways = await page.locator(".step .way-back").allInnerTexts();
    assert.deepEqual(ways, ["Undone automatically", "Undone by its rollback block", "No undo"]);
    await screen.choose(screen.card("flag").locator(".title"));
    assert.match(await screen.text("#details"), /in the action marker[^]*Action marker[^]*rollback \{ run `rm/);
    await screen.choose(page.locator("#legend button", { hasText: "1 step with no full undo" }));
    assert.match(await screen.text("#details"), /Steps with no full undo\s+migration\.schema\s+No undo[^]*1 host/);
  },

  async "a stage and a watch are clicked or found, and open"(screen, page) {
    await screen.open("failed-run");
    await screen.choose(page.locator(".stage > h2 button", { hasText: "release" }));
    const stage = /Hosts web1, web2, web3, lb[^]*Failures\s+✗ release\.smoke@web3[^]*check `test -d[^]*\d+ samples, 0 failed[^]*Batches\s+✗ 3: web3/;
    assert.match(await screen.text("#details"), stage);
    await screen.assertUsable("stage");
    await screen.choose(page.locator(".watch"));
    assert.match(await screen.text("#details"), /watch release\.site[^]*Hosts lb[^]*Checks[^]*Samples/);
    for (const [query, title] of [["stage announce", "stage announce"], ["watch site", "watch release.site"]]) {
      await screen.search(query);
      await screen.press("Enter");
      assert.equal(await screen.text("#details h2"), title);
    }
  },

  async "the timeline has hosts, a scale and the undos"(screen, page) {
    await screen.open("failed-run");
    await screen.choose(page.locator("#show-timeline"));
    assert.ok((await page.locator(".bar.critical").count()) > 3);
    assert.ok((await page.locator(".row .track").first().boundingBox()).width > 300);
    assert.match((await page.locator(".tick").allInnerTexts()).join(" "), /^0 [\d.]+m?s( [\d.]+m?s)*$/);
    const rows = (text) => page.locator(".row", { hasText: text }).filter({ hasText: "web3" });
    const [failure, undo] = [rows("release.smoke"), rows("undo release.configure")];
    const start = async (row) => (await row.locator(".bar").boundingBox()).x;
    assert.ok((await start(undo)) >= (await start(failure)));
    await undo.focus();
    await screen.assertUsable("timeline");
    await screen.choose(undo);
    assert.match(await screen.text("#details"), /undone on web3[^]*\+listen 8080[^]*Undo\s+remove/);
    await screen.press("Escape");
    assert.match(await screen.focused(), /undo release\.configure/);

    await screen.open("fleet-run");
    await screen.choose(page.locator("#show-timeline"));
    assert.match(await screen.text("#timeline"), /996 more hosts[^]*undo repair\.patch\s+web777/);
  },

  async "one key leads from a result to its details, and one back"(screen, page) {
    await screen.open("dry-run");
    await screen.search("site.conf");
    await screen.press("ArrowDown");
    const result = await screen.focused();
    assert.match(result, /release\.configure/);
    await screen.press("Enter");
    assert.equal(await screen.focused(), "details");
    assert.match(await screen.text("#details"), /would change on web1[^]*\+name web1/);
    await screen.press("Escape");
    assert.equal(await screen.focused(), result);
    await screen.press("Escape");
    assert.equal(await screen.focused(), "search");

    // Tab goes through the graph: a stage, its first step, and that step's hosts.
    await page.locator("#viewport").focus();
    await screen.press("Tab", "Tab", "Enter");
    assert.match(await screen.text("#details"), /Source\s+step folder/);
    await screen.press("Escape", "Tab", "Enter");
    await page.locator(".hosts .entry").first().waitFor();
    await screen.press("Tab", "Enter");
    assert.equal(await screen.text("#details h2"), "prepare.folder@web1");
    assert.deepEqual(await page.evaluate(misplaced), []);
  },

  async "a failed watch, and the step that was not undone"(screen, page) {
    await screen.open("outage");
    assert.match(await screen.text("#details"), /watch migration\.front[^]*Failed on lb[^]*the site is down[^]*\d+ samples, [1-9]\d* failed/);
    assert.match(await screen.card("schema").innerText(), /not undone · db[^]*No undo\s+Left in place on db/);
    await screen.assertUsable("outage");
    await screen.choose(screen.card("schema").locator(".title"));
    assert.match(await screen.text("#details"), /Not undone\s+left in place: run touch/);
    await screen.press("o");
    assert.match(await screen.text("#details"), /What stopped it\s+migration\.front@lb[^]*Left in place\s+! migration\.schema@db[^]*kflow rollback/);
    await page.click("#theme");
    assert.equal(await page.evaluate(() => matchMedia(`(prefers-color-scheme: ${document.documentElement.style.colorScheme})`).matches), false);
  },

  async "a run that was cut off says so"(screen, page) {
    await screen.open("killed");
    assert.match(await screen.text("header"), /Run interrupted[^]*This run was cut off/);
    assert.match(await screen.text("#details"), /unfinished on local\s+It began a change[^]*A rollback would\s+run its rollback block 1/);
    await screen.choose(page.locator("#show-timeline"));
    assert.match(await screen.text("#timeline"), /reindex\s+local\s+its end was not seen/);
  },

  async "a saved run shows what a rollback would undo and leave"(screen) {
    await screen.open("failed-run");
    assert.match(await screen.card("configure").innerText(), /A rollback would undo it on 2 hosts/);
    assert.match(await screen.card("folder").innerText(), /A rollback would leave changes on 3 hosts/);
    await screen.press("o");
    assert.match(await screen.text("#details"), /from the journal[^]*Would be left: 10 steps[^]*migrate@lb is irreversible[^]*Would be undone: 2 steps/);

    await screen.open("rollback");
    assert.match(await screen.card("configure").innerText(), /A rollback would fail on web1/);
    await screen.press("o");
    assert.match(await screen.text("#details"), /The hosts were asked[^]*Would fail: 1 step\s+release\.configure@web1/);
    await screen.assertUsable("overview");
    await screen.search("configure@web2");
    await screen.press("Enter");
    assert.match(await screen.text("#details"), /A rollback would\s+remove [^]*-name web2/);
  },

  async "the shipped recipes have no overlap"(screen, page) {
    for (const name of ["takeover", "pve-3node"]) {
      await screen.open(name);
      assert.deepEqual(await page.evaluate(misplaced), []);
    }
  },
});
