// A worker thread that stops a cell which never returns to the event loop, and keeps its variables.
//
// A byte arrives on descriptor 5 for each interrupt. If the main thread is responsive, it ends the
// cell itself. Otherwise the inspector unwinds whatever that thread is running.
"use strict";

const inspector = require("inspector");
const net = require("net");
const { parentPort, workerData: answers } = require("worker_threads");

const INTERRUPTS_FD = 5;
const ANSWER_TIMEOUT_MS = 500;

function mainThreadAnswers() {
  const before = Atomics.load(answers, 0);
  parentPort.postMessage(null);
  return Atomics.wait(answers, 0, before, ANSWER_TIMEOUT_MS) !== "timed-out";
}

let isStopping = false;

// The session is short, because Node.js does not exit while one is connected.
function stopMainThread() {
  const session = new inspector.Session();
  isStopping = true;
  session.connectToMainThread();
  session.post("Runtime.terminateExecution", () => {
    session.disconnect();
    isStopping = false;
  });
}

new net.Socket({ fd: INTERRUPTS_FD, readable: true, writable: false }).on("data", () => {
  if (!isStopping && !mainThreadAnswers()) stopMainThread();
});
