// Headless Chromium, for the tests and the benchmark.
"use strict";

const { chromium } = require("playwright-core");

const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

exports.launch = () => chromium.launch({ executablePath: process.env.CHROMIUM, args });
