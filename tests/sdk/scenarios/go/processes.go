package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	sbx "sbx.example/sbx.git/sdk/go"
)

func shells() {
	box := shared(client)
	shell := box.Shell("my-shell", &sbx.ShellOptions{User: "root"})
	succeed(must(shell.Run(ctx, "cd /tmp; read x", &sbx.ShellRunOptions{Input: []byte("kept\n")})).CheckSuccess())
	late := must(shell.Run(ctx, "sleep infinity", &sbx.ShellRunOptions{TimeoutSeconds: 0.1}))
	equal([]any{late.Status, late.StateLost}, []any{sbx.StatusTimedOut, false})
	open := all(box.ListShells(ctx))
	equal([]any{len(open), open[0].ID, open[0].User}, []any{1, "my-shell", "root"})
	result := must(must(shell.Start(ctx, "echo $x $PWD; exit 3", nil)).Wait(ctx))
	equal([]any{string(result.Stdout), result.StateLost}, []any{"kept /tmp\n", true})
	succeed(result.Check())
	equal(errors.Is(result.CheckSuccess(), sbx.ErrExitCode), true)
	succeed(shell.Close(ctx))
	equal(box.Shell("..", nil).Close(ctx) != nil, true)
}

func processes() {
	box := shared(client)
	withInput := &sbx.ExecutionOptions{Stdin: true}
	execution := must(box.Start(ctx, sh("echo $$; read x"), withInput))
	pid := execution.Info().PID
	equal(execution.Stream(ctx, nil, func(sbx.Chunk) error { return io.EOF }), io.EOF)
	equal(errorOf(execution.WaitTimeout(ctx, 50*time.Millisecond)), sbx.ErrStillRunning)
	succeed(execution.Kill(ctx, "USR1", nil))
	result := must(execution.WaitTimeout(ctx, 200*time.Second))
	equal([]any{*result.Signal, string(result.Stdout)}, []any{10, fmt.Sprintln(pid)})
	equal(result.Duration > 0 && result.CPUTime > 0 && result.MemoryPeakBytes > 0, true)

	// The rest of the character is written only once its first byte has been read.
	execution = must(box.Start(ctx, sh("printf 'a\\303'; read x; printf '\\251\\r\\n\\nb\\342\\202'; echo e >&2"), withInput))
	var texts []string
	collect := func(piece sbx.Text) error {
		if piece.Stream == "stdout" {
			texts = append(texts, piece.Text)
		}
		return errorOf(execution.CloseStdin(ctx))
	}
	succeed(execution.StreamText(ctx, collect))
	equal([]string{texts[0], strings.Join(texts, "")}, []string{"a", "aé\r\n\nb\ufffd"})
	texts = nil
	succeed(execution.StreamLines(ctx, collect))
	equal(texts, []string{"aé", "", "b\ufffd"})
}
