// Keeps a Node.js process from sharing its random state with its copies in other clones.
//
// NODE_OPTIONS loads this into every thread, before the program. The generators that JavaScript can
// reach are wrapped, and compare the sandbox's generation before each draw. So a program that is
// busy, or that has kept a reference to one of them, is covered too. reseed-addon.c does the rest.
"use strict";

// These functions draw from a cache of random bytes. The number is how many calls use a cache up.
const CALLS_PER_CACHE = { randomUUID: 128, randomUUIDv7: 128, randomInt: 1024 };
const FIRST_WITH_PERMISSION_MODEL = 20;

// Returns a function that says whether the sandbox has been cloned since that function's last call.
function watchGeneration(addon) {
  // The file's text is compared as one number, which costs next to nothing. Digits never form a NaN.
  const generation = new Float64Array(addon.generation);
  const seen = generation.slice();
  return () => {
    if (generation[0] === seen[0]) return false;
    seen[0] = generation[0];
    return true;
  };
}

// This is the generator sfc32, with 128 bits of state. Two of its words make each fraction.
function makeGenerator(state) {
  const nextWord = () => {
    const word = (state[0] + state[1] + state[3]++) | 0;
    state[0] = state[1] ^ (state[1] >>> 9);
    state[1] = state[2] + (state[2] << 3);
    state[2] = ((state[2] << 21) | (state[2] >>> 11)) + word;
    return word;
  };
  return () => ((nextWord() >>> 5) * 2 ** 26 + (nextWord() >>> 6)) / 2 ** 53;
}

// V8's generator cannot be seeded again. It serves until the first clone, and is then replaced.
function wrapMathRandom(addon, crypto) {
  const wasCloned = watchGeneration(addon);
  const { randomFillSync } = crypto;
  const original = Math.random;
  let replacement = null;

  Math.random = function random() {
    if (wasCloned()) {
      addon.reseedOpenSSL();
      replacement = makeGenerator(randomFillSync(new Int32Array(4)));
    }
    return replacement === null ? original() : replacement();
  };
}

// Node.js has no call that empties a cache, so a clone uses up what is left in it.
function wrapCachingFunction(addon, owner, name, drawOnce) {
  const wasCloned = watchGeneration(addon);
  const original = owner[name];

  owner[name] = new Proxy(original, {
    apply(target, self, parameters) {
      if (wasCloned()) {
        addon.reseedOpenSSL();
        for (let i = 0; i < CALLS_PER_CACHE[name]; i++) drawOnce(original);
      }
      return Reflect.apply(target, self, parameters);
    },
  });
}

function wrapCrypto(addon, crypto) {
  const { webcrypto } = crypto;

  for (const name of Object.keys(CALLS_PER_CACHE)) {
    if (!crypto[name]) continue;
    const parameters = name === "randomInt" ? [2] : [];
    wrapCachingFunction(addon, crypto, name, (draw) => draw(...parameters));
  }
  if (webcrypto && webcrypto.randomUUID) {
    const prototype = Object.getPrototypeOf(webcrypto);
    wrapCachingFunction(addon, prototype, "randomUUID", (draw) => draw.call(webcrypto));
  }
  // Without this, `import { randomUUID } from "crypto"` would give the original function.
  require("module").syncBuiltinESMExports();
}

// Node's permission model refuses to read this file, so a child that uses it must not inherit the
// option. agent/node-preload.c does the same for a command. Listening on the channel spares every
// start the time that it takes to load child_process.
function sparePermissionModel() {
  const preload = `NODE_OPTIONS=--require=${__filename}`;
  const turnsModelOn = (word) => /--(experimental-)?permission(?![\w-])/.test(word);

  require("diagnostics_channel").subscribe("child_process", ({ process: child }) => {
    child.spawn = (options) => {
      delete child.spawn;
      if (options && options.envPairs && options.args && options.args.some(turnsModelOn)) {
        options.envPairs = options.envPairs.filter((pair) => pair !== preload);
      }
      return child.spawn(options);
    };
  });
}

function install() {
  const loaded = { exports: {} };
  process.dlopen(loaded, `${__dirname}/reseed.node`);
  const addon = loaded.exports;
  if (!addon.generation) return;

  const crypto = require("crypto");
  wrapMathRandom(addon, crypto);
  wrapCrypto(addon, crypto);
  addon.listenForClones();
  if (parseInt(process.versions.node) >= FIRST_WITH_PERMISSION_MODEL) sparePermissionModel();
}

// Bun and Deno read NODE_OPTIONS too, and have other generators. Under Node's permission model, even
// the attempt to load an add-on may print a warning.
if (!process.versions.bun && !process.versions.deno && !process.permission) {
  try {
    install();
  } catch {
    // The program must run all the same. A clone reports it as not reseeded.
  }
}
