package main

import (
	"context"
	"errors"
	"time"

	sbx "sbx.example/sbx.git/sdk/go"
)

// shortWaits calls Next again and again with a short deadline, which must not keep the sandbox awake.
func shortWaits() {
	box := must(client.CreateSandbox(ctx, &sbx.SandboxOptions{MemoryMiB: 128, OnIdle: sbx.LimitActionPause}))
	defer box.Stop(ctx)
	watcher := must(box.Watch(ctx, ".", nil))
	must(watcher.Poll(ctx, 0))
	succeed(box.Update(ctx, &sbx.UpdateOptions{IdleSeconds: 3}))

	for end := time.Now().Add(2 * time.Minute); must(box.Refresh(ctx)).State != "paused"; {
		equal(time.Now().Before(end), true)
		short, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		equal(errors.Is(errorOf(watcher.Next(short)), context.DeadlineExceeded), true)
		cancel()
	}
	must(box.MakeDir(ctx, "new", nil))
	equal(must(watcher.Next(ctx)).Name, "new")
}
