# The contract of sbx-api. The server routes and validates by it, and the SDKs' types and docs/api.md are generated from it.
# x-access says who may call an operation: anyone; a key; a key or a local user; a key with the right to metrics; root.
openapi: 3.1.0
info:
  title: sbx
  version: "1"
  license: {name: MIT, identifier: MIT}
  description: >-
    Sandboxes and tasks for running untrusted code. sbx-api(8) has the conventions and the limits, and sbx(7) the
    statuses and their reasons. A later release may add operations, members, error codes and reasons.
servers:
  - {url: "http://localhost", description: "The Unix socket /run/sbx/api.sock, or wherever else sbx-api.socket listens."}
security: [{key: []}]
tags:
  - {name: sandboxes, description: "A sandbox is a microVM that stays up for several commands that share state. A full host refuses to start one."}
  - {name: executions, description: "An execution is one command in a sandbox. It keeps running without a connection, and across a restart of the API."}
  - {name: files, description: "A path is in the guest, and a relative one starts at /workspace."}
  - {name: ports, description: "A port is on the guest's loopback, and needs no network device. sbx.port(7) has the rules."}
  - {name: previews, description: "A preview is a URL at which a browser reaches a port of a sandbox. sbx-preview(8) has the rules."}
  - {name: agents, description: "An agent reaches a sandbox through the Model Context Protocol. sbx.mcp(7) has the tools and the rules."}
  - {name: snapshots, description: "A snapshot is a sandbox's saved state, from which other sandboxes can start."}
  - {name: volumes, description: "A volume is a disk that outlives sandboxes. A path in one starts at its top. sbx.volume(7) has the rules."}
  - {name: tasks, description: "A task is one command in a fresh sandbox. It queues until some host has room."}
  - {name: images, description: "An image is one of the host's, or one that your tenant has built from a Dockerfile. sbx.image(5) has the rules."}
  - {name: host, description: "This host's storage, health and metrics."}
  - {name: administration, description: "For root, on /run/sbx/local.sock. sbxctl key and sbxctl worker call these."}

paths:
  /v1/sandboxes:
    post:
      {operationId: createSandbox, tags: [sandboxes], x-access: key, summary: Start a sandbox,
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/SandboxRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
    get:
      {operationId: listSandboxes, tags: [sandboxes], x-access: key, summary: "List the sandboxes that have not ended, newest first",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter",
                    {name: metadata, in: query, description: "Only those with all of these labels, which are written as a JSON object.",
                     content: {application/json: {schema: {$ref: "#/components/schemas/Metadata"}}}},
                    {name: state, in: query, description: Only those in this state., schema: {type: string, enum: [starting, running, unresponsive, paused, stopping]}},
                    {name: image, in: query, description: Only those of this image., schema: {$ref: "#/components/schemas/Name"}},
                    {name: created_after, in: query, description: "Only those created after this time, in seconds since the epoch.", schema: {type: number, minimum: 0}}],
       responses: {"200": {$ref: "#/components/responses/SandboxList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    get:
      {operationId: getSandbox, tags: [sandboxes], x-access: key, summary: "Show a sandbox, or how it ended",
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
    delete:
      {operationId: stopSandbox, tags: [sandboxes], x-access: key, summary: "Stop a sandbox, running or paused; safe to repeat",
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/aliases/{alias}:
    parameters: [{name: alias, in: path, required: true, description: A name of your own for a sandbox., schema: {$ref: "#/components/schemas/Alias"}}]
    post:
      {operationId: getOrCreateSandbox, tags: [sandboxes], x-access: key,
       summary: "Show the running or paused sandbox that has this alias; if there is none, start it from the body",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/SandboxRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
    get:
      {operationId: findSandbox, tags: [sandboxes], x-access: key, summary: Show the running or paused sandbox that has this alias,
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/usage:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    get:
      {operationId: getUsage, tags: [sandboxes], x-access: key, summary: "Show what a sandbox uses now and has used in all, without waking it",
       responses: {"200": {description: The figures., content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/extend:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: extendSandbox, tags: [sandboxes], x-access: key, summary: Extend a sandbox's time to live to at least this long from now,
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ExtendRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/update:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: updateSandbox, tags: [sandboxes], x-access: key, summary: "Change a running sandbox's limits, metadata or network; safe to repeat",
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/UpdateRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/pause:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: pauseSandbox, tags: [sandboxes], x-access: key, summary: Save a sandbox to disk and free its memory; safe to repeat,
       requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/PauseRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/resume:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: resumeSandbox, tags: [sandboxes], x-access: key, summary: "Resume a paused sandbox, and wait until it takes commands; safe to repeat",
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/rollback:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: rollbackSandbox, tags: [sandboxes], x-access: key, summary: "Take a running or paused sandbox back to a snapshot, under the same id; a failure loses nothing",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RollbackRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/fork:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: forkSandbox, tags: [sandboxes], x-access: key, summary: "Clone a sandbox, giving each clone a new identity; if one fails, none is kept",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ForkRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/SandboxList"}, default: {$ref: "#/components/responses/Error"}}}

  /v1/sandboxes/{sandbox}/executions:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: createExecution, tags: [executions], x-access: key, summary: "Start a command, and do not wait for it",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ExecutionRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Execution"}, default: {$ref: "#/components/responses/Error"}}}
    get:
      {operationId: listExecutions, tags: [executions], x-access: key, summary: "List the executions that are kept, newest first, without their output",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/ExecutionList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/evals:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: createEval, tags: [executions], x-access: key,
       summary: "Start code as a notebook's cell, as an execution; waits until its context's earlier evals have ended",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/EvalRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Execution"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/executions/{execution}:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Execution"]
    get:
      {operationId: getExecution, tags: [executions], x-access: key, summary: "Show an execution, with the last 1M of each stream",
       parameters: [$ref: "#/components/parameters/Wait"],
       responses: {"200": {$ref: "#/components/responses/Execution"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/executions/{execution}/stream:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Execution"]
    get:
      operationId: streamExecution
      tags: [executions]
      x-access: key
      summary: Replay the output from its offsets, and follow it to the end
      parameters:
        - {name: stdout_offset, in: query, description: How many bytes of stdout to skip., schema: {$ref: "#/components/schemas/Offset"}}
        - {name: stderr_offset, in: query, description: How many bytes of stderr to skip., schema: {$ref: "#/components/schemas/Offset"}}
        - {name: outputs_offset, in: query, description: "Also send an eval's outputs as they are made, after skipping this many.", schema: {$ref: "#/components/schemas/Offset"}}
        - {name: wait_seconds, in: query, description: "Stop the stream after this long, if the execution still runs.", schema: {type: number, minimum: 0, maximum: 300}}
        - {name: Last-Event-ID, in: header, description: "The id of the last event that arrived, in place of the offsets.",
           schema: {type: string, pattern: "^[0-9]{1,16}-[0-9]{1,16}(-[0-9]{1,16})?$"}}
      responses:
        "200":
          description: >-
            Server-sent events. Each has an id, and a StreamEvent as its one line of data. A comment comes after 15
            seconds of silence. A stream that stops before the event of type end was interrupted; request it again from the last offsets.
          content:
            text/event-stream:
              schema:
                {type: object, required: [id, data],
                 properties: {id: {type: string}, data: {type: string, contentMediaType: application/json, contentSchema: {$ref: "#/components/schemas/StreamEvent"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{sandbox}/executions/{execution}/stdin:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Execution"]
    post:
      operationId: writeStdin
      tags: [executions]
      x-access: key
      summary: Write to an execution that was started with stdin or tty; waits while the command does not read
      parameters:
        - {name: offset, in: query, schema: {$ref: "#/components/schemas/Offset"},
           description: "Where in the input this body starts. Bytes that have already arrived are skipped, so a retry is safe. Without it, the body is appended."}
        - {name: close, in: query, description: End the input after this body., schema: {type: boolean}}
      requestBody: {content: {application/octet-stream: {schema: {$ref: "#/components/schemas/Bytes"}}}}
      responses: {"200": {$ref: "#/components/responses/InputState"}, default: {$ref: "#/components/responses/Error"}}
  /v1/sandboxes/{sandbox}/executions/{execution}/resize:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Execution"]
    post:
      {operationId: resizeExecution, tags: [executions], x-access: key, summary: Resize an execution's terminal,
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Terminal"}}}},
       responses: {"200": {$ref: "#/components/responses/InputState"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/executions/{execution}/cancel:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Execution"]
    post:
      {operationId: cancelExecution, tags: [executions], x-access: key, summary: "Kill an execution and every process that it started, unless it has ended",
       responses: {"200": {$ref: "#/components/responses/Execution"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/executions/{execution}/signal:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Execution"]
    post:
      {operationId: signalExecution, tags: [executions], x-access: key, summary: "Send a signal to an execution, unless it has ended, and do not wait for its effect",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SignalRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Execution"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/contexts:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    get:
      {operationId: listContexts, tags: [executions], x-access: key, summary: "List the contexts that evals have started, oldest first",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/ContextList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/contexts/{context}:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Context"]
    delete:
      {operationId: removeContext, tags: [executions], x-access: key, summary: "Remove a context, if it exists, and kill what it has started",
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/contexts/{context}/restart:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Context"]
    post:
      {operationId: restartContext, tags: [executions], x-access: key, summary: "Drop a context's variables, and kill what it has started",
       responses: {"200": {$ref: "#/components/responses/Context"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/shells:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    get:
      {operationId: listShells, tags: [executions], x-access: key, summary: "List the kept shells, oldest first",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/ShellList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/shells/{shell}:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Shell"]
    delete:
      {operationId: closeShell, tags: [executions], x-access: key, summary: "Kill a kept shell and its background jobs, if it is open",
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/shells/{shell}/calls:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Shell"]
    post:
      {operationId: createShellCall, tags: [executions], x-access: key,
       summary: "Start text in a kept bash, as an execution; starts the shell if need be, and waits until its earlier calls have ended",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ShellCallRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Execution"}, default: {$ref: "#/components/responses/Error"}}}

  /v1/sandboxes/{sandbox}/files:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Path", $ref: "#/components/parameters/Encoding", $ref: "#/components/parameters/User"]
    get:
      {operationId: readFile, tags: [files], x-access: key, summary: "Read a file, or a range of it",
       parameters: &range [{name: offset, in: query, description: Where to start. A negative offset counts back from the end., schema: {type: integer, minimum: -9007199254740991, maximum: 9007199254740991}},
                    {name: length, in: query, description: The most bytes to read., schema: {$ref: "#/components/schemas/Offset"}}],
       responses: {"200": {$ref: "#/components/responses/File"}, default: {$ref: "#/components/responses/Error"}}}
    put:
      {operationId: writeFile, tags: [files], x-access: key, summary: "Write a file, and make the folders above it",
       parameters: [&mode {name: mode, in: query, description: "In octal. Without it, a file that exists keeps its mode, and a new one gets 644.", schema: {type: string, pattern: "^0?[0-7]{3}$"}},
                    {name: owner, in: query, description: "With the user root, the user who gets the file and the new folders.", schema: {$ref: "#/components/schemas/Name"}}],
       requestBody: {content: {application/octet-stream: {schema: {$ref: "#/components/schemas/Bytes"}}}},
       responses: {"200": {$ref: "#/components/responses/FileReport"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/files/write:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: writeFiles, tags: [files], x-access: key, summary: "Write several files in order, and make the folders above them",
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/WriteRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/FileList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/files/stat:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Path", $ref: "#/components/parameters/Encoding", $ref: "#/components/parameters/User"]
    get:
      {operationId: statFile, tags: [files], x-access: key, summary: "Describe a file, a folder or a link",
       responses: {"200": {$ref: "#/components/responses/FileEntry"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/files/list:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Path", $ref: "#/components/parameters/Encoding", $ref: "#/components/parameters/User"]
    get:
      {operationId: listFiles, tags: [files], x-access: key, summary: "List a folder's entries by name, each folder followed by its own",
       parameters: &listing [{name: depth, in: query, description: "How many levels to list; 1 by default. Links are not followed.", schema: {type: integer, minimum: 1, maximum: 64}},
                    {name: limit, in: query, description: "The most entries on a page; 1000 by default.", schema: {type: integer, minimum: 1, maximum: 1000}},
                    {name: cursor, in: query, description: The cursor of the previous page., schema: {type: string, pattern: "^[A-Za-z0-9+/=]+$", maxLength: 22000}}],
       responses: {"200": {$ref: "#/components/responses/FileList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/files/mkdir:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: makeDir, tags: [files], x-access: key, summary: "Make a folder and those above it",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MakeDirRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/FileEntry"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/files/move:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: moveFile, tags: [files], x-access: key, summary: "Move a file or a folder, and make the folders above its new path",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MoveRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/FileEntry"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/files/remove:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: removeFile, tags: [files], x-access: key, summary: "Remove a file, a link or a folder",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RemoveRequest"}}}},
       responses: {"200": {description: "It is gone.", content: {application/json: {schema: {$ref: "#/components/schemas/RemoveReport"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/files/search:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: searchFiles, tags: [files], x-access: key, summary: "Find names by a glob, or lines by a pattern",
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SearchRequest"}}}},
       responses: {"200": {description: "What was found.", content: {application/json: {schema: {$ref: "#/components/schemas/SearchResult"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/files/edit:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: editFile, tags: [files], x-access: key, summary: "Replace a text that a file has exactly once",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/EditRequest"}}}},
       responses: {"200": {description: "It was replaced.", content: {application/json: {schema: {$ref: "#/components/schemas/EditReport"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/watchers:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: createWatcher, tags: [files], x-access: key, summary: "Start to collect the changes in a folder",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/WatchRequest"}}}},
       responses: {"201": {description: "The watcher.", content: {application/json: {schema: {$ref: "#/components/schemas/Watcher"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/watchers/{watcher}:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Watcher"]
    delete:
      {operationId: deleteWatcher, tags: [files], x-access: key, summary: Stop a watcher,
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/watchers/{watcher}/events:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Watcher"]
    get:
      {operationId: readWatcher, tags: [files], x-access: key, summary: Read a watcher's next events,
       parameters: [{name: after, in: query, description: "The `last` of the previous answer, or 0 at first. With it, a read can be repeated. Without it, each event is sent once.", schema: {$ref: "#/components/schemas/Offset"}},
                    {name: wait_seconds, in: query, description: Wait up to this long for an event. Such a read is not activity., schema: {type: number, minimum: 0, maximum: 300}}],
       responses: {"200": {description: "The events.", content: {application/json: {schema: {$ref: "#/components/schemas/FileEventList"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/sandboxes/{sandbox}/archive:
    parameters: [$ref: "#/components/parameters/Sandbox", $ref: "#/components/parameters/Path", $ref: "#/components/parameters/Encoding", $ref: "#/components/parameters/User"]
    get:
      {operationId: readArchive, tags: [files], x-access: key, summary: "Read a folder's contents as a tar, without devices or links that lead outside it",
       responses: {"200": {$ref: "#/components/responses/Archive"}, default: {$ref: "#/components/responses/Error"}}}
    put:
      {operationId: writeArchive, tags: [files], x-access: key, summary: "Unpack a tar, plain or gzipped, into a folder",
       requestBody: {content: {application/x-tar: {schema: {$ref: "#/components/schemas/Bytes"}}}},
       responses: {"200": {$ref: "#/components/responses/FileReport"}, default: {$ref: "#/components/responses/Error"}}}

  /v1/sandboxes/{sandbox}/ports/{port}/stream:
    parameters:
      - $ref: "#/components/parameters/Sandbox"
      - {name: port, in: path, required: true, description: A TCP port in the guest., schema: {type: integer, minimum: 1, maximum: 65535}}
    get:
      {operationId: connectPort, tags: [ports], x-access: key,
       summary: "Connect to a port, as a WebSocket whose binary messages are the bytes; an empty message ends its direction",
       responses: {"101": {description: The WebSocket is open.}, default: {$ref: "#/components/responses/Error"}}}

  /v1/sandboxes/{sandbox}/previews:
    parameters: [$ref: "#/components/parameters/Sandbox"]
    post:
      {operationId: createPreview, tags: [previews], x-access: key, summary: "Give a port a URL with a new token, or make the port public",
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PreviewRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Preview"}, default: {$ref: "#/components/responses/Error"}}}
    get:
      {operationId: listPreviews, tags: [previews], x-access: key, summary: "List a sandbox's valid previews, newest first, without their tokens",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/PreviewList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/previews:
    post:
      {operationId: createLocalPreview, tags: [previews], x-access: user,
       summary: "For sbxctl preview, which relays the requests to its user's own sandbox; a key is refused",
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PreviewRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Preview"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/previews/{preview}:
    parameters: [{name: preview, in: path, required: true, schema: {type: string, pattern: "^pv_[a-z0-9]+$", maxLength: 40}}]
    delete:
      {operationId: deletePreview, tags: [previews], x-access: user, summary: "Withdraw a token, or make a public port private again; open streams end too",
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}

  /mcp:
    parameters:
      - {name: name, in: query, description: "Use the sandbox that has this alias, and keep it after the client has gone.", schema: {$ref: "#/components/schemas/Alias"}}
      - {name: session, in: query, description: "Clients that share a key get a sandbox for each value of this.", schema: {$ref: "#/components/schemas/Name"}}
      - {name: image, in: query, description: &ordered As in a SandboxRequest., schema: {$ref: "#/components/schemas/ImageName"}}
      - {name: snapshot, in: query, description: *ordered, schema: {$ref: "#/components/schemas/SnapshotId"}}
      - {name: vcpus, in: query, description: *ordered, schema: {type: number, minimum: 0.05, maximum: 32}}
      - {name: memory_mib, in: query, description: *ordered, schema: {type: integer, minimum: 128, maximum: 4194304}}
      - {name: disk_mib, in: query, description: *ordered, schema: {type: integer, minimum: 8, maximum: 4194304}}
      - {name: network, in: query, description: *ordered, schema: {type: string, enum: [none, public]}}
      - {name: allow, in: query, explode: false, description: &listed "As in a SandboxRequest, with commas between the items.", schema: {$ref: "#/components/schemas/Destinations"}}
      - {name: deny, in: query, explode: false, description: *listed, schema: {$ref: "#/components/schemas/Destinations"}}
      - {name: grants, in: query, explode: false, description: *listed, schema: {$ref: "#/components/schemas/Grants"}}
      - {name: volumes, in: query, explode: false, description: "The volumes to mount, each as NAME:PATH or NAME:PATH:ro, with commas between them.",
         schema: {type: array, maxItems: 8, items: {type: string, maxLength: 330}}}
      - {name: timeout_seconds, in: query, description: *ordered, schema: {$ref: "#/components/schemas/Seconds"}}
      - {name: ttl_seconds, in: query, description: *ordered, schema: {$ref: "#/components/schemas/Seconds"}}
      - {name: idle_seconds, in: query, description: *ordered, schema: {$ref: "#/components/schemas/Seconds"}}
      - {name: user, in: query, description: *ordered, schema: {$ref: "#/components/schemas/Name"}}
      - {name: cwd, in: query, description: *ordered, schema: {$ref: "#/components/schemas/Path"}}
      - {name: Mcp-Session-Id, in: header, description: The id that the answer to initialize gave., schema: {type: string, pattern: "^[!-~]+$", maxLength: 128}}
      - {name: MCP-Protocol-Version, in: header, description: The version of the Model Context Protocol., schema: {type: string}}
    post:
      operationId: sendMcpMessage
      tags: [agents]
      x-access: key
      summary: Send a message of the Model Context Protocol, over its transport Streamable HTTP
      parameters:
        - {name: Mcp-Method, in: header, description: The message's method., schema: {type: string}}
        - {name: Mcp-Name, in: header, description: The name of the tool that the message calls., schema: {type: string}}
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200":
          description: The response comes as JSON unless there is progress to report or it takes 15 seconds; it is then the last event of a stream. A notification gets 202.
          content: {application/json: {schema: {type: object}}, text/event-stream: {schema: {type: string}}}
        default: {description: "An error of JSON-RPC, or else an ErrorReply.", content: {application/json: {schema: {type: object}}}}
    delete:
      {operationId: endMcpSession, tags: [agents], x-access: key, summary: "Stop the client's sandbox, unless it has a name; safe to repeat",
       responses: {"200": {description: It is done., content: {application/json: {schema: {type: object}}}}, default: {$ref: "#/components/responses/Error"}}}

  /v1/snapshots:
    post:
      {operationId: createSnapshot, tags: [snapshots], x-access: key, summary: Save a running sandbox's state as a snapshot,
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Snapshot"}, default: {$ref: "#/components/responses/Error"}}}
    get:
      {operationId: listSnapshots, tags: [snapshots], x-access: key, summary: "List snapshots, newest first",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/SnapshotList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/snapshots/{snapshot}:
    parameters: [{name: snapshot, in: path, required: true, schema: {$ref: "#/components/schemas/SnapshotId"}}]
    get:
      {operationId: getSnapshot, tags: [snapshots], x-access: key, summary: Show a snapshot,
       responses: {"200": {$ref: "#/components/responses/Snapshot"}, default: {$ref: "#/components/responses/Error"}}}
    delete:
      {operationId: deleteSnapshot, tags: [snapshots], x-access: key, summary: Remove a snapshot; its clones keep running,
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}

  /v1/volumes:
    post:
      {operationId: createVolume, tags: [volumes], x-access: key, summary: "Make an empty volume; writeVolumeArchive fills it from a tar",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/VolumeRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Volume"}, default: {$ref: "#/components/responses/Error"}}}
    get:
      {operationId: listVolumes, tags: [volumes], x-access: key, summary: "List volumes, newest first",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/VolumeList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/volumes/{volume}:
    parameters: [$ref: "#/components/parameters/Volume"]
    get:
      {operationId: getVolume, tags: [volumes], x-access: key, summary: "Show a volume, and what uses it",
       responses: {"200": {$ref: "#/components/responses/Volume"}, default: {$ref: "#/components/responses/Error"}}}
    delete:
      {operationId: deleteVolume, tags: [volumes], x-access: key, summary: "Remove a volume with its files, unless it is in use",
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/volumes/{volume}/files:
    parameters: [$ref: "#/components/parameters/Volume", $ref: "#/components/parameters/Path", $ref: "#/components/parameters/Encoding"]
    get:
      {operationId: readVolumeFile, tags: [volumes], x-access: key, summary: "Read a file of a volume, or a range of it", parameters: *range,
       responses: {"200": {$ref: "#/components/responses/File"}, default: {$ref: "#/components/responses/Error"}}}
    put:
      {operationId: writeVolumeFile, tags: [volumes], x-access: key, summary: "Write a file of a volume, and make the folders above it", parameters: [*mode],
       requestBody: {content: {application/octet-stream: {schema: {$ref: "#/components/schemas/Bytes"}}}},
       responses: {"200": {$ref: "#/components/responses/FileReport"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/volumes/{volume}/files/stat:
    parameters: [$ref: "#/components/parameters/Volume", $ref: "#/components/parameters/Path", $ref: "#/components/parameters/Encoding"]
    get:
      {operationId: statVolumeFile, tags: [volumes], x-access: key, summary: "Describe a file, a folder or a link of a volume",
       responses: {"200": {$ref: "#/components/responses/FileEntry"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/volumes/{volume}/files/list:
    parameters: [$ref: "#/components/parameters/Volume", $ref: "#/components/parameters/Path", $ref: "#/components/parameters/Encoding"]
    get:
      {operationId: listVolumeFiles, tags: [volumes], x-access: key, summary: List a folder of a volume, parameters: *listing,
       responses: {"200": {$ref: "#/components/responses/FileList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/volumes/{volume}/files/remove:
    parameters: [$ref: "#/components/parameters/Volume"]
    post:
      {operationId: removeVolumeFile, tags: [volumes], x-access: key, summary: "Remove a file, a link or a folder of a volume",
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RemoveRequest"}}}},
       responses: {"200": {description: "It is gone.", content: {application/json: {schema: {$ref: "#/components/schemas/RemoveReport"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/volumes/{volume}/archive:
    parameters: [$ref: "#/components/parameters/Volume", $ref: "#/components/parameters/Path", $ref: "#/components/parameters/Encoding"]
    get:
      {operationId: readVolumeArchive, tags: [volumes], x-access: key, summary: Read the contents of a volume's folder as a tar,
       responses: {"200": {$ref: "#/components/responses/Archive"}, default: {$ref: "#/components/responses/Error"}}}
    put:
      {operationId: writeVolumeArchive, tags: [volumes], x-access: key, summary: "Unpack a tar, plain or gzipped, into a folder of a volume",
       requestBody: {content: {application/x-tar: {schema: {$ref: "#/components/schemas/Bytes"}}}},
       responses: {"200": {$ref: "#/components/responses/FileReport"}, default: {$ref: "#/components/responses/Error"}}}

  /v1/tasks:
    post:
      {operationId: createTask, tags: [tasks], x-access: user, summary: Queue a task,
       parameters: [$ref: "#/components/parameters/IdempotencyKey"],
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TaskRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Task"}, default: {$ref: "#/components/responses/Error"}}}
    get:
      {operationId: listTasks, tags: [tasks], x-access: user, summary: "List tasks, newest first, without their output",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter",
                    {name: state, in: query, description: Only those in this state., schema: {$ref: "#/components/schemas/TaskState"}}],
       responses: {"200": {$ref: "#/components/responses/TaskList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/task-images:
    get:
      {operationId: listTaskImages, tags: [tasks], x-access: user, summary: List the built images that your queued and running tasks need,
       responses: {"200": {description: Their ids., content: {application/json: {schema: {$ref: "#/components/schemas/TaskImages"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/tasks/{task}:
    parameters: [$ref: "#/components/parameters/Task"]
    get:
      {operationId: getTask, tags: [tasks], x-access: user, summary: "Show a task and, once it has finished, the last 1M of each stream",
       parameters: [$ref: "#/components/parameters/Wait"],
       responses: {"200": {$ref: "#/components/responses/Task"}, default: {$ref: "#/components/responses/Error"}}}
    delete:
      {operationId: deleteTask, tags: [tasks], x-access: user, summary: "Remove a finished task, with its output and files",
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/tasks/{task}/cancel:
    parameters: [$ref: "#/components/parameters/Task"]
    post:
      {operationId: cancelTask, tags: [tasks], x-access: user, summary: "Abort a queued task, or tell a running task's worker to abort it",
       responses: {"200": {$ref: "#/components/responses/Task"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/tasks/{task}/files:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Path"]
    get:
      {operationId: readTaskFile, tags: [tasks], x-access: user, summary: Read one of a finished task's result files,
       responses: {"200": {$ref: "#/components/responses/File"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/tasks/{task}/archive:
    parameters: [$ref: "#/components/parameters/Task"]
    get:
      {operationId: readTaskArchive, tags: [tasks], x-access: user, summary: "Read the files that a task made or changed in /workspace, as a tar",
       responses: {"200": {$ref: "#/components/responses/Archive"}, default: {$ref: "#/components/responses/Error"}}}

  /v1/images:
    get:
      {operationId: listImages, tags: [images], x-access: user, summary: "List this host's images by name, and then your own, newest first",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/ImageList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/builds:
    post:
      {operationId: buildImage, tags: [images], x-access: key, summary: "Build an image from a Dockerfile, and follow the log; hanging up cancels the build",
       requestBody: {required: true, description: "A BuildRequest as one line of JSON, a newline, and then the context as a tar, plain or gzipped, if there is one.",
                     content: {application/octet-stream: {schema: {$ref: "#/components/schemas/Bytes"}}}},
       responses: {"200": {description: "Server-sent events, whose data is a BuildEvent. The last has the type end or error.", content: {text/event-stream: {schema: {type: string}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/images/{image}:
    parameters: [$ref: "#/components/parameters/Image"]
    get:
      {operationId: getImage, tags: [images], x-access: key, summary: Show one of your own images,
       responses: {"200": {$ref: "#/components/responses/Image"}, default: {$ref: "#/components/responses/Error"}}}
    delete:
      {operationId: deleteImage, tags: [images], x-access: key, summary: "Remove a name, or by its id an image; an image goes with its last name, and its sandboxes keep running",
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/images/{image}/tag:
    parameters: [$ref: "#/components/parameters/Image"]
    post:
      {operationId: tagImage, tags: [images], x-access: key, summary: "Give an image one more name, which any other image then loses",
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TagRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Image"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/images/{image}/warm:
    parameters: [$ref: "#/components/parameters/Image"]
    post:
      {operationId: warmImage, tags: [images], x-access: key, summary: "Save an image's started guest anew, as is needed after an upgrade of the host",
       requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/WarmRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Image"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/storage:
    get:
      {operationId: getStorage, tags: [host], x-access: user, summary: "Show how much you keep on this host, and your limit",
       responses: {"200": {$ref: "#/components/responses/Storage"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/health:
    get:
      {operationId: getHealth, tags: [host], x-access: anyone, security: [], summary: Say whether the launcher and the stores answer; 503 if not,
       responses: {"200": {description: They do., content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/openapi.json:
    get:
      {operationId: getContract, tags: [host], x-access: anyone, security: [], summary: This contract,
       responses: {"200": {description: It., content: {application/json: {schema: {type: object}}}}, default: {$ref: "#/components/responses/Error"}}}
  /metrics:
    get:
      {operationId: getMetrics, tags: [host], x-access: metrics, summary: "Figures for Prometheus, for a key whose rights include metrics",
       responses: {"200": {description: The text format., content: {text/plain: {schema: {type: string}}}}, default: {$ref: "#/components/responses/Error"}}}

  /v1/keys:
    post:
      {operationId: createKey, tags: [administration], x-access: root, summary: Register a key by its hash; safe to repeat,
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/KeyRequest"}}}},
       responses: {"201": {$ref: "#/components/responses/Key"}, default: {$ref: "#/components/responses/Error"}}}
    get:
      {operationId: listKeys, tags: [administration], x-access: root, summary: "List keys, newest first",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/KeyList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/keys/{key}:
    delete:
      {operationId: revokeKey, tags: [administration], x-access: root, summary: Revoke a key; it is refused from its next request on,
       parameters: [{name: key, in: path, required: true, schema: {type: string, pattern: "^key_[a-z0-9]+$", maxLength: 40}},
                    {name: stop, in: query, description: Also end the sandboxes and tasks that the key started., schema: {type: boolean}}],
       responses: {"200": {$ref: "#/components/responses/Key"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/lookups:
    post:
      {operationId: lookUpNames, tags: [administration], x-access: root, summary: "Say which tenant and key the host's jobs and snapshots belong to",
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/LookupRequest"}}}},
       responses: {"200": {description: What is known., content: {application/json: {schema: {$ref: "#/components/schemas/Lookup"}}}},
                   default: {$ref: "#/components/responses/Error"}}}
  /v1/accounts:
    get:
      {operationId: listAccounts, tags: [administration], x-access: root, summary: "List what each user and tenant keeps on this host, by name",
       parameters: [$ref: "#/components/parameters/Limit",
                    {name: starting_after, in: query, description: The id of the last item on the previous page., schema: {type: string, pattern: "^[A-Za-z0-9_.:-]+$", maxLength: 70}}],
       responses: {"200": {$ref: "#/components/responses/StorageList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/workers:
    get:
      {operationId: listWorkers, tags: [administration], x-access: root, summary: "List the hosts that take tasks, by id",
       parameters: [$ref: "#/components/parameters/Limit", $ref: "#/components/parameters/StartingAfter"],
       responses: {"200": {$ref: "#/components/responses/WorkerList"}, default: {$ref: "#/components/responses/Error"}}}
  /v1/workers/{worker}:
    parameters: [{name: worker, in: path, required: true, description: "Its id, its host's name, or self.", schema: {$ref: "#/components/schemas/Name"}}]
    get:
      {operationId: getWorker, tags: [administration], x-access: root, summary: Show a worker,
       responses: {"200": {$ref: "#/components/responses/Worker"}, default: {$ref: "#/components/responses/Error"}}}
    patch:
      {operationId: updateWorker, tags: [administration], x-access: root, summary: "Drain a worker, or let it take tasks again",
       requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/WorkerRequest"}}}},
       responses: {"200": {$ref: "#/components/responses/Worker"}, default: {$ref: "#/components/responses/Error"}}}
    delete:
      {operationId: deleteWorker, tags: [administration], x-access: root, summary: "Forget a host that is gone, so that no task waits for it",
       responses: {"200": {$ref: "#/components/responses/Deleted"}, default: {$ref: "#/components/responses/Error"}}}

components:
  securitySchemes:
    key: {type: http, scheme: bearer, description: A key from sbxctl key create.}
  parameters:
    Sandbox: {name: sandbox, in: path, required: true, schema: {$ref: "#/components/schemas/SandboxId"}}
    Execution: {name: execution, in: path, required: true, schema: {type: string, pattern: "^exe_[0-9]{1,9}$"}}
    Context: {name: context, in: path, required: true, description: The name of a context., schema: {$ref: "#/components/schemas/Name"}}
    Shell: {name: shell, in: path, required: true, description: A name of your own for the shell., schema: {$ref: "#/components/schemas/Name"}}
    Image: {name: image, in: path, required: true, description: The name or the id of one of your own images., schema: {$ref: "#/components/schemas/ImageName"}}
    Volume: {name: volume, in: path, required: true, description: The name or the id of one of your volumes., schema: {$ref: "#/components/schemas/Name"}}
    Task: {name: task, in: path, required: true, schema: {type: string, pattern: "^task_[a-z0-9]+$", maxLength: 40}}
    Path: {name: path, in: query, required: true, description: The path in the guest., schema: {$ref: "#/components/schemas/Path"}}
    Encoding: {name: encoding, in: query, description: "The path is in base64, so it need not be UTF-8.", schema: {type: string, enum: [base64]}}
    Watcher: {name: watcher, in: path, required: true, schema: {type: string, pattern: "^wat_[a-z0-9]+$", maxLength: 40}}
    User: {name: user, in: query, description: The guest's user whose rights are used; the sandbox's by default., schema: {$ref: "#/components/schemas/Name"}}
    Limit: {name: limit, in: query, description: The most items on a page; 20 by default., schema: {type: integer, minimum: 1, maximum: 100}}
    StartingAfter: {name: starting_after, in: query, description: The id of the last item on the previous page., schema: {$ref: "#/components/schemas/Name"}}
    Wait: {name: wait_seconds, in: query, description: Wait up to this long for it to end before answering., schema: {type: number, minimum: 0, maximum: 300}}
    IdempotencyKey:
      {name: Idempotency-Key, in: header, description: "A random value that makes a retry safe: a retry with the same value gets the first request's answer.",
       schema: {type: string, pattern: "^[!-~]+$", maxLength: 255}}
  responses:
    Error: {description: The request failed., content: {application/json: {schema: {$ref: "#/components/schemas/ErrorReply"}}}}
    Sandbox: {description: The sandbox., content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}}
    SandboxList: {description: Sandboxes., content: {application/json: {schema: {$ref: "#/components/schemas/SandboxList"}}}}
    Execution: {description: The execution., content: {application/json: {schema: {$ref: "#/components/schemas/Execution"}}}}
    ExecutionList: {description: Executions., content: {application/json: {schema: {$ref: "#/components/schemas/ExecutionList"}}}}
    Context: {description: The context., content: {application/json: {schema: {$ref: "#/components/schemas/Context"}}}}
    ContextList: {description: Contexts., content: {application/json: {schema: {$ref: "#/components/schemas/ContextList"}}}}
    ShellList: {description: Kept shells., content: {application/json: {schema: {$ref: "#/components/schemas/ShellList"}}}}
    InputState: {description: How much input the execution has received., content: {application/json: {schema: {$ref: "#/components/schemas/InputState"}}}}
    File: {description: The file's bytes., content: {application/octet-stream: {schema: {$ref: "#/components/schemas/Bytes"}}}}
    Archive: {description: A tar., content: {application/x-tar: {schema: {$ref: "#/components/schemas/Bytes"}}}}
    FileEntry: {description: The entry., content: {application/json: {schema: {$ref: "#/components/schemas/FileEntry"}}}}
    FileList: {description: Entries., content: {application/json: {schema: {$ref: "#/components/schemas/FileList"}}}}
    FileReport: {description: What was written., content: {application/json: {schema: {$ref: "#/components/schemas/FileReport"}}}}
    Preview: {description: The preview., content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}}
    PreviewList: {description: Previews., content: {application/json: {schema: {$ref: "#/components/schemas/PreviewList"}}}}
    Snapshot: {description: The snapshot., content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}}
    SnapshotList: {description: Snapshots., content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotList"}}}}
    Volume: {description: The volume., content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}}
    VolumeList: {description: Volumes., content: {application/json: {schema: {$ref: "#/components/schemas/VolumeList"}}}}
    Task: {description: The task., content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
    TaskList: {description: Tasks., content: {application/json: {schema: {$ref: "#/components/schemas/TaskList"}}}}
    Image: {description: The image., content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}}
    ImageList: {description: Images., content: {application/json: {schema: {$ref: "#/components/schemas/ImageList"}}}}
    Storage: {description: What the account stores., content: {application/json: {schema: {$ref: "#/components/schemas/Storage"}}}}
    StorageList: {description: What accounts store., content: {application/json: {schema: {$ref: "#/components/schemas/StorageList"}}}}
    Key: {description: The key., content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
    KeyList: {description: Keys., content: {application/json: {schema: {$ref: "#/components/schemas/KeyList"}}}}
    Worker: {description: The worker., content: {application/json: {schema: {$ref: "#/components/schemas/Worker"}}}}
    WorkerList: {description: Workers., content: {application/json: {schema: {$ref: "#/components/schemas/WorkerList"}}}}
    Deleted: {description: It is gone., content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}}

  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9_.-]+$", maxLength: 64}
    ImageName: {type: string, pattern: "^[A-Za-z0-9_.-]+(:[A-Za-z0-9_.-]+)?$", maxLength: 64}
    SandboxId: {type: string, pattern: "^sb_[a-z0-9]+$", maxLength: 40}
    Alias: {type: string, pattern: "^[A-Za-z0-9_][A-Za-z0-9_.:@-]*$", maxLength: 128}
    SnapshotId: {type: string, pattern: "^snap_[a-z0-9]+$", maxLength: 40}
    AssetName: {type: string, pattern: "^[A-Za-z0-9_.@-]+$", maxLength: 110}
    Path: {type: string, minLength: 1, maxLength: 4000}
    Offset: {type: integer, minimum: 0, maximum: 9007199254740991}
    Seconds: {type: number, minimum: 0.001, maximum: 1000000000}
    Count: {type: integer, minimum: 0, maximum: 1000000000}
    Bytes: {type: string, format: binary}
    Base64: {type: string, contentEncoding: base64}
    Command: {type: array, minItems: 1, maxItems: 8192, items: {type: string, maxLength: 131071}}
    Environment: {type: object, maxProperties: 1024, propertyNames: {pattern: "^[A-Za-z_][A-Za-z0-9_]*$", maxLength: 1024}, additionalProperties: {type: string, maxLength: 131071}}
    Metadata: {type: object, maxProperties: 20, propertyNames: {minLength: 1, maxLength: 40}, additionalProperties: {type: string, maxLength: 500}}
    Destinations: {type: array, maxItems: 256, items: {type: string, pattern: "^[A-Za-z0-9@*:/._-]+$", maxLength: 270}}
    PortText: {type: string, pattern: "^[!-~]+$", maxLength: 64}
    Grants: {type: array, maxItems: 32, items: {$ref: "#/components/schemas/Name"}}
    LimitAction: {type: string, enum: [stop, pause, pause-disks], description: "pause-disks saves no memory, so a wake boots the sandbox."}
    Status: {type: string, enum: [running, exited, timed_out, out_of_memory, failed, aborted, vanished]}
    TaskState: {type: string, enum: [queued, running, finished]}

    SandboxRequest:
      type: object
      additionalProperties: false
      description: A member that is left out gets the host's default, but there is no network unless one is asked for.
      properties:
        image: &image {$ref: "#/components/schemas/ImageName", description: "One of your own images, by name or id, or else one of the host's; python by default."}
        snapshot: {$ref: "#/components/schemas/SnapshotId", description: "Start as a clone of this snapshot, with its machine, network and grants."}
        cold: {type: boolean, description: "Boot the guest, instead of restoring it from a template."}
        vcpus: &vcpus {type: number, minimum: 0.05, maximum: 32, description: "CPUs, or a fraction of one."}
        memory_mib: &memory {type: integer, minimum: 128, maximum: 4194304, description: The guest's RAM.}
        disk_mib: &disk {type: integer, minimum: 8, maximum: 4194304, description: "The size of each of the two disks: the scratch disk and the workspace."}
        network: &network {type: string, enum: [none, public], description: "No network device, or the internet."}
        allow: &allow {$ref: "#/components/schemas/Destinations", description: "Reach only these names, ranges and presets, such as @pypi."}
        deny: &deny {$ref: "#/components/schemas/Destinations", description: "Never reach these, whatever is allowed."}
        grants: &grants {$ref: "#/components/schemas/Grants", description: The data sources that it may use through the broker.}
        volumes: &volumes {type: array, maxItems: 8, items: {$ref: "#/components/schemas/VolumeMount"},
                           description: "Your volumes to mount. Each can have any number of read-only users, or one that writes."}
        publish: {type: array, maxItems: 16, items: {$ref: "#/components/schemas/PortText"},
                  description: "Ports of the host that lead into the sandbox, each as [ADDRESS:]HOST:GUEST. The key needs the right max_publish."}
        timeout_seconds: {$ref: "#/components/schemas/Seconds", description: The default timeout for the sandbox's commands.}
        ttl_seconds: {$ref: "#/components/schemas/Seconds", description: The sandbox ends after this long.}
        idle_seconds: {$ref: "#/components/schemas/Seconds", description: The sandbox ends after this long with no command.}
        on_ttl: &on_ttl {$ref: "#/components/schemas/LimitAction", description: What happens when ttl_seconds have passed. The default is stop.}
        on_idle: &on_idle {$ref: "#/components/schemas/LimitAction", description: What happens when idle_seconds have passed. The default is stop.}
        wake: &wake {type: string, enum: [auto, manual], description: "With auto, the default, any command, file call or connection to a port wakes a sandbox that has paused itself. With manual, only a resume does."}
        sleep_ttl_seconds: {$ref: "#/components/schemas/Seconds", description: A sandbox that has paused itself is removed after this long. The default is a week.}
        user: &user {$ref: "#/components/schemas/Name", description: The user in the guest.}
        cwd: &cwd {$ref: "#/components/schemas/Path", description: The working directory in the guest.}
        env: &env {$ref: "#/components/schemas/Environment", description: Environment variables. No reply ever holds their values.}
        secrets: &secrets {$ref: "#/components/schemas/Environment", description: "As env, and the guest is then cloned only with copy_secrets."}
        metadata: &metadata {$ref: "#/components/schemas/Metadata", description: Your own labels.}
    ExtendRequest:
      {type: object, additionalProperties: false, required: [ttl_seconds], properties: {ttl_seconds: {$ref: "#/components/schemas/Seconds"}}}
    PauseRequest:
      type: object
      additionalProperties: false
      properties:
        disks_only: &disks_only {type: boolean, description: "Save the files and not the processes. The guest then boots, on any CPU or VMM."}
    RollbackRequest: {type: object, additionalProperties: false, required: [snapshot], properties: {snapshot: {$ref: "#/components/schemas/SnapshotId"}}}
    UpdateRequest:
      type: object
      additionalProperties: false
      description: A member that is left out stays as it is. What is taken from the network is closed, with its open connections, before the reply.
      properties:
        ttl_seconds: {type: number, minimum: 0, maximum: 1000000000, description: "The time to live from now, which may be less than is left, or 0."}
        idle_seconds: {$ref: "#/components/schemas/Seconds", description: How long the sandbox may go with no command.}
        metadata: {$ref: "#/components/schemas/Metadata", description: Replaces all of the sandbox's labels.}
        network: {type: string, enum: [none, public], description: "Reach nothing, or the internet. A sandbox that has no network device cannot gain one."}
        allow: {$ref: "#/components/schemas/Destinations", description: "Reach only these, in place of what is allowed now."}
        deny: {$ref: "#/components/schemas/Destinations", description: Replaces the deny list.}
    ForkRequest:
      type: object
      additionalProperties: false
      properties:
        count: {type: integer, minimum: 1, maximum: 100, description: 1 by default.}
        identical: {type: boolean, description: Leave each clone's random state as it was saved.}
        metadata: {$ref: "#/components/schemas/Metadata", description: "Labels for each clone, which are added to the parent's."}
        copy_secrets: &copy_secrets {type: boolean, description: Go ahead although the guest has seen a secret.}
    PreviewRequest:
      type: object
      additionalProperties: false
      required: [port]
      properties:
        port: {type: integer, minimum: 1, maximum: 65535, description: The port on the guest's loopback.}
        public: {type: boolean, description: Let anybody in without a token. The key needs the right public_ports.}
        lifetime_seconds: {type: number, minimum: 1, maximum: 31536000, description: "By default a token lasts a day, and a port stays public until its sandbox ends."}
    SnapshotRequest:
      type: object
      additionalProperties: false
      required: [sandbox]
      properties:
        sandbox: {$ref: "#/components/schemas/SandboxId"}
        once: {type: boolean, description: Let only one sandbox start from it.}
        disks_only: *disks_only
        copy_secrets: *copy_secrets
        metadata: *metadata
    VolumeRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string, pattern: "^[A-Za-z0-9_][A-Za-z0-9_.-]*$", maxLength: 64, description: "No other volume of your tenant may have it, and it may not start with vol_."}
        size_mib: {type: integer, minimum: 16, maximum: 4194304, description: "1024 by default. All of it counts against your limit on storage."}
        metadata: *metadata
    VolumeMount:
      type: object
      additionalProperties: false
      required: [volume, path]
      properties:
        volume: {$ref: "#/components/schemas/AssetName", description: Its name or its id.}
        path: {type: string, minLength: 1, maxLength: 255, description: "An absolute path in the guest, with no space or colon."}
        read_only: {type: boolean}
    Terminal:
      type: object
      additionalProperties: false
      required: [rows, columns]
      properties: {rows: {type: integer, minimum: 1, maximum: 65535}, columns: {type: integer, minimum: 1, maximum: 65535}}
    ExecutionRequest:
      type: object
      additionalProperties: false
      required: [command]
      properties:
        command: &command {$ref: "#/components/schemas/Command", description: The program and its arguments. No shell reads them.}
        timeout_seconds: &timeout {$ref: "#/components/schemas/Seconds", description: Kill the command after this long.}
        user: *user
        cwd: *cwd
        env: *env
        secrets: *secrets
        stdin: &stdin {type: boolean, description: Keep the command's standard input open for writes. Otherwise its input is empty.}
        tty: {$ref: "#/components/schemas/Terminal", description: "Give the command a terminal, which accepts input. All output is then on stdout."}
        lossless: &lossless {type: boolean, description: "Block the command while it is 512K ahead of its stream's reader, so that no output is dropped."}
        wait_for_output: {type: boolean, description: "End only once no process has the command's output open, and keep what background processes write until then."}
        tag: {type: string, minLength: 1, maxLength: 64, description: "A text of your own, which the execution shows."}
    ShellCallRequest:
      type: object
      additionalProperties: false
      required: [text]
      properties:
        text: {type: string, maxLength: 1000000, description: What bash is to run.}
        timeout_seconds: {$ref: "#/components/schemas/Seconds", description: "Kill what this call has started after this long, and keep the shell's state if possible."}
        user: {$ref: "#/components/schemas/Name", description: "The user in the guest, which must be the same in each call to a shell."}
        cwd: {$ref: "#/components/schemas/Path", description: "The folder that the shell changes to first, and stays in."}
        env: {$ref: "#/components/schemas/Environment", description: Environment variables for this call alone. No reply ever holds their values.}
        secrets: *secrets
        stdin: *stdin
        lossless: *lossless
    SignalRequest:
      type: object
      additionalProperties: false
      properties:
        signal: {type: string, maxLength: 16, description: "A name such as TERM or SIGUSR1, or a number from 1 to 64; TERM by default."}
        whom: {type: string, enum: [all, main], description: "All of the execution's processes, which is the default, or its first alone."}
    EvalRequest:
      type: object
      additionalProperties: false
      required: [code]
      properties:
        code: {type: string, maxLength: 1000000}
        context: {$ref: "#/components/schemas/Name", description: "A name of your own for a separate state, which also keeps its folder. Its first eval starts it."}
        language: {$ref: "#/components/schemas/Name", description: "The code's language. It is the context's by default, and python for a new one."}
        timeout_seconds: {$ref: "#/components/schemas/Seconds", description: "Interrupt the code after this long, and keep the variables if possible."}
        cwd: *cwd
        env: *env
        secrets: *secrets
        lossless: *lossless
    InputFile:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path", description: Below /workspace.}
        content: {type: string, description: Its text.}
        content_base64: {$ref: "#/components/schemas/Base64", description: "The file's bytes, in place of content."}
        executable: {type: boolean}
    TaskRequest:
      type: object
      additionalProperties: false
      required: [command]
      description: A member that is left out gets the default of the host that receives the request.
      properties:
        command: *command
        image: *image
        snapshot: {$ref: "#/components/schemas/AssetName",
                   description: "Start as a clone of this snapshot of yours, on a host that has it. The key needs the rights for its machine, network and grants. sbx.task(7) has the rules."}
        files: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/InputFile"}, description: What /workspace starts with.}
        archive_base64: {$ref: "#/components/schemas/Base64", description: "Input files as a tar, plain or gzipped. The entries of files are written after it."}
        vcpus: *vcpus
        memory_mib: *memory
        disk_mib: *disk
        network: *network
        allow: *allow
        deny: *deny
        grants: *grants
        volumes: *volumes
        timeout_seconds: *timeout
        user: *user
        cwd: *cwd
        env: *env
        secrets: {$ref: "#/components/schemas/Environment", description: "As env, and encrypted in the store."}
        results_from: {$ref: "#/components/schemas/Path", description: The guest's folder that the results come from; /workspace by default.}
        results_deletions: {type: string, enum: [ignore, report], description: "With report, the results name what the command deleted."}
        architecture: {type: string, enum: [amd64, arm64], description: "Run only on a host of this architecture. By default, any host may."}
        priority: {type: integer, minimum: -100, maximum: 100, description: "Among your own tasks, a higher priority runs first; 0 by default."}
        max_attempts: {type: integer, minimum: 1, maximum: 10, description: How many times the task is started at most if its VM or host is lost; 3 by default.}
        metadata: *metadata
    BuildRequest:
      type: object
      additionalProperties: false
      required: [name]
      description: The builder is a sandbox of yours. sbx.build(7) has the rules and the defaults.
      properties:
        name: {$ref: "#/components/schemas/ImageName", description: "NAME or NAME:TAG. An image that had this name loses it."}
        dockerfile: {type: string, minLength: 1, maxLength: 1048576, description: "The Dockerfile's text. Without it, the context has the Dockerfile."}
        file: {$ref: "#/components/schemas/Path", description: The Dockerfile's path in the context; Dockerfile by default.}
        args: {$ref: "#/components/schemas/Environment", description: Values for ARG.}
        target: {$ref: "#/components/schemas/Name", description: The stage to build; the last by default.}
        secrets: {type: object, maxProperties: 64, propertyNames: {pattern: "^[A-Za-z0-9_.-]+$", maxLength: 64}, additionalProperties: {type: string, maxLength: 524288},
                  description: "By id, for RUN --mount=type=secret. They stay out of the image."}
        registry_auth: {type: string, maxLength: 524288, description: "Logins for registries, as the text of Docker's config.json."}
        registry_ca: {type: string, maxLength: 524288, description: "More authorities to trust for registries, as PEM."}
        no_cache: {type: boolean, description: Repeat every step.}
        start_command: {type: string, minLength: 1, maxLength: 32768, description: A shell command that starts the image's server. Sandboxes begin with it running.}
        ready_command: {type: string, minLength: 1, maxLength: 32768, description: A shell command that succeeds once the server is ready.}
        ready_timeout_seconds: {type: number, minimum: 1, maximum: 1800, description: How long that may take; 120 by default.}
        vcpus: {type: number, minimum: 0.05, maximum: 32, description: "For the builder, and the default of the image's sandboxes."}
        memory_mib: {type: integer, minimum: 128, maximum: 4194304, description: "For the builder, and the default of the image's sandboxes."}
        disk_mib: {type: integer, minimum: 8, maximum: 4194304, description: The size of the builder's disks.}
        network: *network
        allow: *allow
        deny: *deny
        timeout_seconds: {$ref: "#/components/schemas/Seconds", description: For all of the Dockerfile's steps together.}
    TagRequest: {type: object, additionalProperties: false, required: [name], properties: {name: {$ref: "#/components/schemas/ImageName"}}}
    WarmRequest:
      type: object
      additionalProperties: false
      description: The network that the start command gets. With one, a guest is saved for sandboxes that have a network too.
      properties:
        network: *network
        allow: *allow
        deny: *deny
    Rights:
      type: object
      additionalProperties: false
      description: What a key may do, within the host's own ceilings. sbx-api(8) has the defaults.
      properties:
        max_vcpus: *vcpus
        max_memory_mib: *memory
        max_disk_mib: *disk
        max_timeout_seconds: {$ref: "#/components/schemas/Seconds"}
        max_ttl_seconds: {$ref: "#/components/schemas/Seconds"}
        max_sandboxes: {$ref: "#/components/schemas/Count", description: Running and paused together.}
        max_snapshots: {$ref: "#/components/schemas/Count", description: "The tenant may have as many images besides, and as many volumes."}
        max_storage_mib: {type: integer, minimum: 0, maximum: 17592186044415, description: "What the tenant may store, as in sbx.storage(7). Without it, the host's limit applies."}
        max_tasks: {$ref: "#/components/schemas/Count", description: Queued and running together.}
        max_rate: {type: integer, minimum: 1, maximum: 1000000, description: Requests a second.}
        allow: {$ref: "#/components/schemas/Destinations", description: What the key's sandboxes may reach. @public is the whole internet.}
        grants: {$ref: "#/components/schemas/Grants", description: The sources that it may grant.}
        max_publish: {type: array, maxItems: 64, items: {$ref: "#/components/schemas/PortText"},
                      description: "The host's ports that its sandboxes may publish, each as [ADDRESS:]PORT[-PORT]. None by default."}
        metrics: {type: boolean, description: Whether it may read /metrics.}
        public_ports: {type: boolean, description: Whether it may make previews that need no token.}
        build: {type: boolean, description: "Whether it may build, tag and remove its tenant's images."}
    KeyRequest:
      type: object
      additionalProperties: false
      required: [sha256]
      properties:
        sha256: {type: string, pattern: "^[0-9a-f]+$", minLength: 64, maxLength: 64, description: The hash of the key's text.}
        name: {$ref: "#/components/schemas/Name", description: A label for people.}
        tenant: {$ref: "#/components/schemas/Name", description: Keys of one tenant share what they own. By default a key is a tenant of its own.}
        rights: {$ref: "#/components/schemas/Rights"}
    WorkerRequest: {type: object, additionalProperties: false, required: [draining], properties: {draining: {type: boolean}}}

    Outcome:
      type: object
      description: How something ended, as in sbx(7). Match on status and reason; the message is for a person or a model.
      required: [status, reason, message, exit_code, signal]
      properties:
        status: {$ref: "#/components/schemas/Status"}
        reason: {type: [string, "null"]}
        message: {type: [string, "null"]}
        exit_code: {type: [integer, "null"], description: Null unless the status is exited.}
        signal: {type: [integer, "null"]}
    Output:
      type: object
      description: The last 1M of each stream.
      required: [stdout, stderr, stdout_dropped, stderr_dropped, truncated]
      properties:
        stdout: {type: string, description: Bytes that are not UTF-8 are replaced by U+FFFD.}
        stderr: {type: string}
        stdout_base64: {$ref: "#/components/schemas/Base64", description: "The exact bytes, if they are not UTF-8."}
        stderr_base64: {$ref: "#/components/schemas/Base64"}
        stdout_dropped: {type: integer, description: How many earlier bytes are no longer kept.}
        stderr_dropped: {type: integer}
        truncated: {type: boolean}
    Sleep:
      type: object
      description: The terms on which a sandbox that has paused itself is kept.
      required: [until, wakes]
      properties:
        until: {type: number, description: "When it is removed unless it has been woken, in seconds since the epoch."}
        wakes: {type: boolean, description: Whether using the sandbox wakes it.}
    Sandbox:
      type: object
      required: [id, object, name, state, created, metadata, outcome]
      properties:
        id: {$ref: "#/components/schemas/SandboxId"}
        object: {type: string, enum: [sandbox]}
        name: {type: string, description: "Its job's name on the host, as in journalctl SBX_JOB=NAME."}
        alias: {type: string, description: "The name that its tenant gave it, if it was created under one. Its clones have none."}
        existed: {type: boolean, description: "Only in the reply to a get-or-create: false if that request created the sandbox."}
        state: {type: string, enum: [starting, running, unresponsive, paused, stopping, ended]}
        on_ttl: *on_ttl
        on_idle: *on_idle
        wake: *wake
        sleep: {$ref: "#/components/schemas/Sleep", description: Only while the sandbox has paused itself.}
        sleep_problem: {type: string, description: Why a running sandbox could not pause itself when it last tried.}
        created: &created {type: number, description: Seconds since the epoch.}
        metadata: {$ref: "#/components/schemas/Metadata"}
        outcome: {$ref: "#/components/schemas/Outcome"}
        image: {type: string}
        vcpus: {type: number}
        memory_mib: {type: integer}
        disk_mib: {type: integer}
        network: {type: string, enum: [none, public, listed]}
        allow: {type: array, items: {type: string}, description: What a listed network reaches. It is absent if there is no list.}
        deny: {type: array, items: {type: string}, description: It is absent if there is no deny list.}
        grants: {$ref: "#/components/schemas/Grants"}
        volumes: {type: array, items: {$ref: "#/components/schemas/MountedVolume"}, description: It is absent if there are none.}
        publish: {type: array, items: {$ref: "#/components/schemas/PublishedPort"}}
        emulated: {type: boolean, description: "Whether the CPU is emulated, in which case the VM is no security boundary."}
        has_secrets: {type: boolean}
        not_reseeded_count: {type: integer, description: How many of a clone's live processes share their random state with other clones.}
        ttl_left_seconds: {type: number, description: "Present while the sandbox runs, if it has a time to live."}
    Usage:
      type: object
      description: What a sandbox uses. sbx.usage(7) says how each figure is measured.
      required: [object, sandbox, measured, total]
      properties:
        object: {type: string, enum: [usage]}
        sandbox: {$ref: "#/components/schemas/SandboxId"}
        measured: *created
        total: {$ref: "#/components/schemas/UsageTotal"}
        current: {$ref: "#/components/schemas/CurrentUsage", description: Present while the sandbox runs.}
        guest_reported: {$ref: "#/components/schemas/GuestUsage", description: "Present while the sandbox runs, if its guest answered."}
        guest_error: {type: string, enum: [old_agent, no_answer], description: Why a sandbox that runs has no guest_reported.}
    GuestUsage:
      type: object
      description: The guest's own word. Code in the sandbox can choose these figures, within the size of its machine, so never bill or decide by them.
      required: [memory_total_bytes, memory_used_bytes, memory_cache_bytes, disk_total_bytes, disk_used_bytes, workspace_total_bytes, workspace_used_bytes]
      properties:
        memory_total_bytes: {type: integer}
        memory_used_bytes: {type: integer, description: What is not available to new programs.}
        memory_cache_bytes: {type: integer}
        disk_total_bytes: {type: integer, description: "The scratch disk, which holds what is written outside /workspace."}
        disk_used_bytes: {type: integer}
        workspace_total_bytes: {type: integer}
        workspace_used_bytes: {type: integer}
    UsageTotal:
      type: object
      description: The host's figures for the sandbox's whole life, across pauses and rollbacks. They never fall. One that the host cannot measure is 0.
      required: [cpu_seconds, running_seconds, memory_peak_bytes, io_read_bytes, io_written_bytes]
      properties:
        cpu_seconds: {type: number}
        running_seconds: {type: number, description: The time for which it was not paused.}
        memory_peak_bytes: {type: integer}
        io_read_bytes: {type: integer, description: From the host's disks.}
        io_written_bytes: {type: integer, description: To the host's disks.}
    CurrentUsage:
      type: object
      description: The host's figures for this moment.
      required: [cpu_percent]
      properties:
        cpu_percent: {type: number, description: "Over the last fifth of a second. 100 is one whole CPU."}
        memory_bytes: {type: integer, description: "The host's memory that the sandbox takes. It is absent on a host without the memory controller."}
        idle_seconds: {type: number, description: "Present while the sandbox runs, if it has an idle time."}
    PublishedPort:
      type: object
      required: [address, host_port, guest_port, listening]
      properties:
        address: {type: string}
        host_port: {type: integer}
        guest_port: {type: integer}
        listening: {type: boolean, description: "False if a reboot of the host has closed the port, and it has not been opened again."}
    Frame:
      type: object
      required: [file, line, function, code]
      properties: {file: {type: [string, "null"]}, line: {type: integer}, function: {type: [string, "null"]}, code: {type: [string, "null"]}}
    Traceback:
      type: object
      required: [type, message, text, frames]
      properties:
        type: {type: [string, "null"]}
        message: {type: [string, "null"]}
        text: {type: [string, "null"], description: As Python prints it.}
        frames: {type: array, items: {$ref: "#/components/schemas/Frame"}}
    Figure: {type: object, required: [png_base64], properties: {png_base64: {type: [string, "null"]}}}
    MimeBundle:
      {type: object, additionalProperties: true,
       description: "From MIME type to content, as in Jupyter. An image is in base64, and a JSON type holds JSON. See sbx.eval(7)."}
    EvalReport:
      type: object
      required: [value, figures, outputs, variables_kept]
      properties:
        value: {type: [string, "null"], description: The repr() of the last expression.}
        traceback: {$ref: "#/components/schemas/Traceback", description: Present if the code raised an exception.}
        figures: {type: array, items: {$ref: "#/components/schemas/Figure"}}
        outputs: {type: array, items: {$ref: "#/components/schemas/MimeBundle"}, description: "What the code displayed, in order, each from MIME type to content."}
        main_output: {type: [integer, "null"], description: "The index of the last expression's output, if it has one."}
        execution_count: {type: integer, description: "The cell's number in its context, from 1."}
        variables_kept: {type: boolean}
    Execution:
      type: object
      required: [id, object, sandbox, command, created, outcome]
      properties:
        id: {type: string, description: It is unique within its sandbox.}
        object: {type: string, enum: [execution]}
        sandbox: {$ref: "#/components/schemas/SandboxId"}
        command: {type: string, description: "For display: escaped, and cut to 200 bytes."}
        created: *created
        outcome: {$ref: "#/components/schemas/Outcome"}
        duration_seconds: {type: number}
        pid: {type: integer, description: "In the guest: of the command, or of the shell or the interpreter that runs it."}
        cpu_seconds: {type: number, description: "The CPU time of all of its processes, once it has ended. The guest reports it."}
        memory_peak_bytes: {type: integer, description: "The most memory that they had together, with the files that they cached. The guest reports it."}
        tag: {type: string, description: As in the request.}
        shell: {type: string, description: The name of the kept shell that runs it.}
        context: {type: string, description: The name of the context that runs an eval.}
        state_lost: {type: boolean, description: "For a call to a shell that has ended: whether the shell's folder, variables and functions were lost, in the call or before it."}
        hint: &hint {type: string, description: Present if the command may have failed for lack of a network.}
        output: {$ref: "#/components/schemas/Output", description: From getExecution alone.}
        eval: {$ref: "#/components/schemas/EvalReport", description: "For an eval that has ended, from getExecution and at a stream's end."}
    Context:
      type: object
      required: [id, object, language, cwd, created, execution]
      properties:
        id: {type: string, description: The context's name.}
        object: {type: string, enum: [context]}
        language: {type: string}
        cwd: {type: [string, "null"], description: "The folder that its first eval named, in which it starts again after a restart."}
        created: {type: number, description: "When it was started or last restarted, in seconds since 1970."}
        execution: {type: [string, "null"], description: The id of the eval that it runs.}

    Shell:
      type: object
      required: [id, object, user, created, execution]
      properties:
        id: {type: string, description: The shell's name.}
        object: {type: string, enum: [shell]}
        user: {type: string}
        created: *created
        execution: {type: [string, "null"], description: The id of the call that it runs.}
    StreamEvent:
      type: object
      required: [type]
      properties:
        type: {type: string, enum: [stdout, stderr, output, end]}
        offset: {type: integer, description: "Where in its stream the data starts, or the index of an output."}
        dropped: {type: integer, description: How many bytes before that were no longer kept.}
        data_base64: {$ref: "#/components/schemas/Base64"}
        output: {$ref: "#/components/schemas/MimeBundle", description: One of an eval's outputs.}
        is_main: {type: boolean, description: Whether that output shows the last expression.}
        execution: {$ref: "#/components/schemas/Execution", description: At the end.}
    InputState:
      type: object
      required: [received, open]
      properties:
        received: {type: integer, description: The offset for the next write.}
        open: {type: boolean, description: "False once the input is closed or the command has ended, and writes are dropped."}
    FileType: {type: string, enum: [file, directory, symlink, other]}
    FileEntry:
      type: object
      required: [name, path, type, size, mode, modified, uid, gid, owner, group, attributes]
      properties:
        name: {type: string}
        path: {type: string, description: It is absolute.}
        path_base64: &exact_path {$ref: "#/components/schemas/Base64", description: "The path's bytes, if they are not UTF-8."}
        type: {$ref: "#/components/schemas/FileType"}
        size: {type: integer}
        mode: {type: integer, maximum: 4095, description: The permission bits.}
        modified: {type: number, description: In seconds since 1970.}
        uid: {type: integer}
        gid: {type: integer}
        owner: {type: string, description: "The name, or the number if it has none."}
        group: {type: string}
        target: {type: string, description: What a link points to.}
        target_type: {$ref: "#/components/schemas/FileType", description: The type of what a link leads to. A broken link has none.}
        target_mode: {type: integer, maximum: 4095, description: The permission bits of what a link leads to.}
        target_path: {type: string, description: "The absolute path of what a link leads to, with no link in it."}
        attributes: {type: object, additionalProperties: {type: string}, description: "The extended attributes user.NAME, by NAME. A value with a NUL is left out."}
        unreadable: {type: boolean, description: "In a listing, it marks a folder whose entries are missing because the user may not read it."}
    FileList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/FileEntry"}}, has_more: {type: boolean},
                    cursor: {type: string, description: "With has_more, what gives the next page."}}}
    FileToWrite:
      type: object
      additionalProperties: false
      required: [path, content_base64]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        content_base64: {$ref: "#/components/schemas/Base64"}
        mode: {type: integer, minimum: 0, maximum: 511, description: "Without it, a file that exists keeps its mode, and a new one gets 0o644."}
        attributes: {type: object, maxProperties: 64, propertyNames: {minLength: 1, maxLength: 250}, additionalProperties: {type: string, maxLength: 4000},
                     description: Each becomes the extended attribute user.NAME. A file has room for about 4K of them.}
    WriteRequest:
      type: object
      additionalProperties: false
      required: [files]
      properties:
        files: {type: array, minItems: 1, maxItems: 1000, items: {$ref: "#/components/schemas/FileToWrite"}}
        encoding: &path_encoding {type: string, enum: [base64], description: "The request's paths are in base64, so they need not be UTF-8."}
        user: &file_user {$ref: "#/components/schemas/Name", description: The guest's user whose rights are used; the sandbox's by default.}
        owner: &file_owner {$ref: "#/components/schemas/Name", description: "With the user root, the user who gets what is made."}
    MakeDirRequest:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        encoding: *path_encoding
        user: *file_user
        owner: *file_owner
        mode: {type: integer, minimum: 0, maximum: 4095, description: Of a new last folder; 0o755 by default.}
        exclusive: {type: boolean, description: "Fail if the folder is there already."}
    MoveRequest:
      type: object
      additionalProperties: false
      required: [path, to]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        encoding: *path_encoding
        user: *file_user
        owner: *file_owner
        to: {$ref: "#/components/schemas/Path", description: "The new path, and not the folder to move into."}
        exclusive: {type: boolean, description: "Fail if something is at the new path. A file or an empty folder is otherwise replaced."}
    RemoveRequest:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        encoding: *path_encoding
        user: *file_user
        recursive: {type: boolean, description: "Remove a folder with all that is in it."}
        missing_ok: {type: boolean, description: "Succeed if there is nothing to remove."}
    RemoveReport: {type: object, required: [removed], properties: {removed: {type: boolean, description: It is false if nothing was there.}}}
    SearchRequest:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        encoding: *path_encoding
        user: *file_user
        glob: {type: string, minLength: 1, maxLength: 1000, description: "Look only at these entries, such as *.{ts,js} or src/**. sbx.files(7) has the rules."}
        exclude: {type: array, maxItems: 64, items: {type: string, minLength: 1, maxLength: 1000}, description: "Globs for what to leave out, with all that is in it; only .git by default."}
        pattern: {type: string, minLength: 1, maxLength: 1000, description: "Find the lines that match this extended regular expression. Without it, the entries themselves are the matches."}
        literal: {type: boolean, description: "The pattern is plain text."}
        ignore_case: {type: boolean, description: "The pattern ignores the case of A to Z."}
        max_matches: {type: integer, minimum: 1, maximum: 5000, description: 200 by default.}
        timeout_seconds: {type: number, minimum: 0.001, maximum: 60, description: Answer with what has been found after this long; 10 by default.}
    SearchMatch:
      type: object
      required: [path]
      properties:
        path: {type: string, description: It is absolute.}
        path_base64: *exact_path
        line: {type: integer, description: The line's number. The first is 1.}
        column: {type: integer, description: Which byte of the line the first match starts at. The first is 1.}
        text: {type: string, description: "The line, or 1000 bytes of it around the match."}
    SearchResult:
      type: object
      required: [matches, complete, skipped]
      properties:
        matches: {type: array, items: {$ref: "#/components/schemas/SearchMatch"}}
        complete: {type: boolean, description: It is false if a limit ended the search.}
        stopped_by: {type: string, enum: [matches, time, bytes, memory], description: Which limit that was.}
        skipped: {type: integer, description: How many files and folders were passed over as binary or unreadable.}
    EditRequest:
      type: object
      additionalProperties: false
      required: [path, old_text, new_text]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        encoding: *path_encoding
        user: *file_user
        old_text: {type: string, minLength: 1}
        new_text: {type: string}
        all: {type: boolean, description: "Replace every occurrence, of which there must still be one."}
    EditReport: {type: object, required: [replaced], properties: {replaced: {type: integer}}}
    WatchRequest:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        encoding: *path_encoding
        user: *file_user
        recursive: {type: boolean, description: "Watch the folders below it too, and those that are made later."}
        entries: {type: boolean, description: "Describe the file in each event."}
    Watcher: {type: object, required: [id, object, path], properties: {id: {type: string}, object: {type: string, enum: [watcher]}, path: {type: string}}}
    FileEvent:
      type: object
      required: [type, name]
      properties:
        type: {type: string, enum: [create, write, remove, rename, chmod, overflow],
               description: "A move is a rename of the old name and a create of the new. After overflow, events were lost, so list the folder again."}
        name: {type: string, description: "The path from the watched folder, which itself is called \".\"."}
        name_base64: {$ref: "#/components/schemas/Base64", description: "The name's bytes, if they are not UTF-8."}
        entry: {$ref: "#/components/schemas/FileEntry", description: "If the watcher was started with entries, and the file was still there."}
    FileEventList:
      {type: object, required: [data, last],
       properties: {data: {type: array, items: {$ref: "#/components/schemas/FileEvent"}}, last: {type: integer, description: What to give as `after` in the next read.}}}
    FileReport:
      type: object
      required: [complete, files, bytes, skipped, message]
      properties:
        complete: {type: boolean}
        files: {type: integer}
        bytes: {type: integer}
        skipped: {type: integer, description: "How many entries were skipped, such as devices and links that lead outside."}
        deleted: {type: array, items: {type: string}, description: "If a task asked: the first 10000 paths that it deleted. A folder ends in a slash, and stands for all that was in it."}
        deleted_count: {type: integer, description: How many such paths there are in all.}
        message: {type: string}
    Preview:
      type: object
      required: [id, object, port, public, origin, url, created]
      properties:
        id: {type: string}
        object: {type: string, enum: [preview]}
        sandbox: {$ref: "#/components/schemas/SandboxId"}
        port: {type: integer}
        public: {type: boolean}
        origin: {type: string, description: "The scheme and the host, with no slash at the end."}
        url: {type: string, description: "The link for a browser. In the reply that creates a private preview, it has the token."}
        token: {type: string, description: "For programs, which send it in the header Sbx-Preview-Token. It is shown only once."}
        created: *created
        expires: {type: number, description: "Seconds since the epoch. Without it, the preview lasts as long as its sandbox."}
    Snapshot:
      type: object
      required: [id, object, created, metadata, image, size_bytes, uses, once]
      properties:
        id: {$ref: "#/components/schemas/SnapshotId"}
        object: {type: string, enum: [snapshot]}
        created: *created
        metadata: {$ref: "#/components/schemas/Metadata"}
        image: {type: string}
        size_bytes: {type: integer}
        uses: {type: integer, description: How many sandboxes have started from it.}
        once: {type: boolean}
        disks_only: {type: boolean, description: Whether it holds the files and not the processes.}
    Volume:
      type: object
      required: [id, object, name, created, metadata, size_mib, users]
      properties:
        id: {type: string}
        object: {type: string, enum: [volume]}
        name: {type: string}
        created: *created
        metadata: {$ref: "#/components/schemas/Metadata"}
        size_mib: {type: integer}
        users: {type: array, items: {$ref: "#/components/schemas/VolumeUser"}, description: "What keeps it from being written to by others, or removed."}
    VolumeUser:
      type: object
      required: [kind, read_only]
      properties:
        kind: {type: string, enum: [sandbox, paused, task, snapshot, fork]}
        id: {type: string, description: Of the sandbox or the snapshot.}
        read_only: {type: boolean}
    MountedVolume:
      type: object
      required: [volume, path, read_only]
      properties:
        volume: {type: string, description: Its id.}
        path: {type: string}
        read_only: {type: boolean}
        private: {type: boolean, description: "The sandbox has a copy of its own, as a clone has of a writable volume."}
    Waiting:
      type: object
      description: What a queued task waits for.
      required: [reason, message]
      properties:
        reason: {type: string, enum: [turn, host, snapshot, volume, volume_in_use],
                 description: "Its turn and room; any host that can run it; one that has its snapshot, or its volumes; or the end of a sandbox that has one of its volumes."}
        message: {type: string}
    Task:
      type: object
      required: [id, object, tenant, state, command, image, vcpus, memory_mib, disk_mib, timeout_seconds, priority, attempts, max_attempts, cancelled, created, metadata]
      properties:
        id: {type: string}
        object: {type: string, enum: [task]}
        tenant: {type: string}
        key: {type: string, description: "The id of the key that submitted it, if a key did."}
        state: {$ref: "#/components/schemas/TaskState"}
        command: {type: string, description: "For display: escaped, and cut to 200 bytes."}
        image: {type: string}
        snapshot: {type: string, description: The snapshot that it starts from.}
        volumes: {type: array, items: {$ref: "#/components/schemas/MountedVolume"}, description: Those that it asked for.}
        architecture: {type: string, description: As in the request.}
        vcpus: {type: number}
        memory_mib: {type: integer}
        disk_mib: {type: integer}
        timeout_seconds: {type: number}
        priority: {type: integer}
        attempts: {type: integer, description: How many times the task has been started.}
        max_attempts: {type: integer}
        cancelled: {type: boolean, description: Whether a cancel was requested.}
        created: *created
        started: {type: number, description: When the last attempt started.}
        finished: {type: number}
        expires: {type: number, description: "When the task will be removed, with its output and files."}
        metadata: {$ref: "#/components/schemas/Metadata"}
        host: {type: string, description: Where the last attempt ran.}
        job: {type: string, description: "That attempt's name there, as in journalctl SBX_JOB=NAME."}
        waiting: {$ref: "#/components/schemas/Waiting", description: "While the task is queued, from getTask and listTasks."}
        note: {type: string, description: Why the previous attempt was abandoned.}
        outcome: {$ref: "#/components/schemas/Outcome", description: "Present once the task has finished. A task that no host could run has failed as unschedulable."}
        hint: *hint
        results: {$ref: "#/components/schemas/FileReport", description: Present if the task's command ran.}
        output: {$ref: "#/components/schemas/Output", description: From getTask alone.}
    Image:
      type: object
      required: [id, object]
      properties:
        id: {type: string, description: "For one of the host's images, its name."}
        object: {type: string, enum: [image]}
        memory_mib: {type: integer, description: The default memory that the image asks for.}
        own: {type: boolean, description: Whether your tenant built it. Only such an image has the members below.}
        names: {type: array, items: {type: string}}
        created: *created
        size_bytes: {type: integer}
        started_guest_bytes: {type: integer, description: "What its started guests take besides. With 0, its sandboxes boot."}
        vcpus: {type: number}
        disk_mib: {type: integer}
        user: {type: string}
        cwd: {type: string}
        start_command: {type: string}
        ready_command: {type: string}
        command: {type: array, items: {type: string}, description: "ENTRYPOINT followed by CMD, which a sandbox does not run by itself."}
        entrypoint: {type: array, items: {type: string}, description: "ENTRYPOINT alone, if the image has one."}
    BuildEvent:
      type: object
      required: [type]
      properties:
        type: {type: string, enum: [log, end, error]}
        text: {type: string, description: "One line of the log, without its newline."}
        image: {$ref: "#/components/schemas/Image", description: At the end.}
        unchanged: {type: boolean, description: "At the end, whether the image was up to date already."}
        error: {$ref: "#/components/schemas/ErrorDetail"}
        http_status: {type: integer, description: The status that the error would have had before the log began.}
    Storage:
      type: object
      description: What a tenant or a user keeps on this host. sbx.storage(7) says what counts.
      required: [id, object, used_bytes, snapshots_bytes, paused_bytes, forks_bytes, running_bytes, tasks_bytes]
      properties:
        id: {type: string, description: "The tenant, or user:NAME for a user of the host."}
        object: {type: string, enum: [storage]}
        used_bytes: {type: integer, description: All kinds together.}
        limit_bytes: {type: integer, description: It is absent if there is no limit.}
        snapshots_bytes: {type: integer}
        paused_bytes: {type: integer}
        images_bytes: {type: integer, description: Built images. Their started guests count as snapshots.}
        volumes_bytes: {type: integer, description: "Volumes, each at its full size."}
        forks_bytes: {type: integer, description: The saved state of forks whose clones are starting.}
        running_bytes: {type: integer, description: Saved state that running sandboxes still hold.}
        tasks_bytes: {type: integer}
    Key:
      type: object
      required: [id, object, name, tenant, created, rights]
      properties:
        id: {type: string}
        object: {type: string, enum: [key]}
        name: {type: string}
        tenant: {type: string}
        created: *created
        revoked: {type: number}
        rights: {$ref: "#/components/schemas/Rights"}
        stopped: {$ref: "#/components/schemas/Stopped", description: Only in the reply to a revocation with stop.}
    Stopped:
      type: object
      required: [sandboxes, tasks, unknown_count]
      properties:
        sandboxes: {type: array, items: {type: string}, description: The ids of those that this request ended.}
        tasks: {type: array, items: {type: string}, description: The ids of those that this request cancelled.}
        unknown_count: {type: integer, description: "How many of the tenant's sandboxes and tasks were left alone, because release 0.1.0 did not record their key."}
    TaskImages:
      type: object
      required: [images]
      properties:
        images: {type: array, items: {type: string}, description: The ids. One may come more than once.}
    LookupRequest:
      type: object
      additionalProperties: false
      required: [names]
      properties:
        names: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Name"}, description: "The host's names of jobs and snapshots, or ids of sandboxes."}
    Lookup:
      type: object
      required: [found]
      properties:
        found: {type: object, additionalProperties: {$ref: "#/components/schemas/Tenancy"}, description: A member for each name that the API knows.}
    Tenancy:
      type: object
      required: [id, name, tenant]
      properties:
        id: {type: string, description: "Of the sandbox, the snapshot or the task."}
        name: {type: string, description: Its name on the host.}
        tenant: {type: string}
        key: {type: string, description: "The id of the key that made it, if that is known."}
        alias: {type: string}
    Worker:
      type: object
      required: [id, object, host, state, seen, slots, running, memory_mib, images]
      properties:
        id: {type: string}
        object: {type: string, enum: [worker]}
        host: {type: string}
        state: {type: string, enum: [active, draining, drained, gone]}
        seen: {type: number}
        slots: {type: integer}
        running: {type: integer}
        memory_mib: {type: integer, description: The largest guest that it could run.}
        architecture: {type: string, description: amd64 or arm64.}
        images: {type: array, items: {type: string}}
    Health: {type: object, required: [status, version], properties: {status: {type: string, enum: [ok]}, version: {type: string}}}
    Deleted: {type: object, required: [id, deleted], properties: {id: {type: string}, deleted: {type: boolean}}}
    ErrorDetail:
      type: object
      required: [code, message, request_id, retryable]
      properties:
        code: {type: string, description: Stable. sbx-api(8) lists them.}
        message: {type: string}
        request_id: {type: string, description: "As in the header Request-Id, and in journalctl SBX_REQUEST=ID."}
        retryable: {type: boolean, description: Whether the same request may succeed in a moment.}
        errno: {type: string, description: "If an operation on files failed in the guest, the name of its errno, such as EACCES."}
        line: {type: integer, description: "With the code build_failed, the Dockerfile's line at which the failed step begins."}
        output: {type: string, description: "With the code build_failed, the end of that step's output."}
        param: {type: string, description: The member or parameter that is at fault.}
        outcome: {$ref: "#/components/schemas/Outcome", description: "With the code sandbox_ended or sandbox_paused, how the sandbox ended."}
    ErrorReply: {type: object, required: [error], properties: {error: {$ref: "#/components/schemas/ErrorDetail"}}}
    SandboxList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}, has_more: {type: boolean}}}
    ExecutionList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Execution"}}, has_more: {type: boolean}}}
    PreviewList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Preview"}}, has_more: {type: boolean}}}
    ContextList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Context"}}, has_more: {type: boolean}}}
    ShellList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Shell"}}, has_more: {type: boolean}}}
    SnapshotList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}, has_more: {type: boolean}}}
    VolumeList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Volume"}}, has_more: {type: boolean}}}
    TaskList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Task"}}, has_more: {type: boolean}}}
    ImageList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Image"}}, has_more: {type: boolean}}}
    StorageList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Storage"}}, has_more: {type: boolean}}}
    KeyList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Key"}}, has_more: {type: boolean}}}
    WorkerList:
      {type: object, required: [object, data, has_more],
       properties: {object: {type: string, enum: [list]}, data: {type: array, items: {$ref: "#/components/schemas/Worker"}}, has_more: {type: boolean}}}
