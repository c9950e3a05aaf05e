package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	sbx "sbx.example/sbx.git/sdk/go"
)

const notAtFault = "the program is not at fault"

var (
	forever   = []string{"sleep", "infinity"}
	briefly   = &sbx.RunOptions{TimeoutSeconds: 0.1}
	everyByte = func() (data []byte) {
		for value := 0; value < 256; value++ {
			data = append(data, byte(value))
		}
		return data
	}()
)

func hello() {
	box := shared(client)
	for _, word := range []string{"one", "two", "three"} {
		equal(string(run(box, "echo", word).Stdout), word+"\n")
	}
	equal(must(client.Health(ctx)).Status, "ok")
}

func statuses() {
	box := shared(client)
	options := &sbx.RunOptions{Env: sbx.Environment{"A": "é"}, Cwd: "/tmp"}
	result := must(box.Run(ctx, sh("echo $A; pwd >&2; exit 3"), options))
	succeed(result.Check())
	equal([]any{*result.ExitCode, string(result.Stdout), string(result.Stderr)}, []any{3, "é\n", "/tmp\n"})
	equal(*run(box, sh("kill -9 $$")...).Signal, 9)
	late := must(box.Run(ctx, forever, briefly))
	equal(strings.Contains(complaint(late, sbx.ErrTimedOut), notAtFault), false)
	equal(strings.Contains(complaint(run(box, "no-such-program"), sbx.ErrFailed), "not_found"), true)
	complaint(run(box, "tail", "/dev/zero"), sbx.ErrOutOfMemory)
	execution := must(box.Start(ctx, forever, nil))
	succeed(execution.Cancel(ctx))
	equal(strings.Contains(complaint(must(execution.Wait(ctx)), sbx.ErrAborted), notAtFault), true)
}

func refusals() {
	err := as[*sbx.APIError](errorOf(shared(client).Run(ctx, forever, &sbx.RunOptions{TimeoutSeconds: -1})))
	equal([]any{err.HTTPStatus, err.Code, err.Param, err.Retryable}, []any{400, "bad_request", "timeout_seconds", false})
	equal(err.RequestID != "" && strings.Contains(err.Error(), err.RequestID), true)
	equal(strings.Contains(errorOf(client.GetSandbox(ctx, "../tasks")).Error(), "an id has"), true)
	nowhere := must(sbx.NewClient(&sbx.Config{URL: "unix:/run/sbx/absent.sock", MaxRetries: 1}))
	equal(errors.Is(as[*sbx.TransportError](errorOf(nowhere.Health(ctx))), os.ErrNotExist), true)
}

func files() {
	box, name := shared(client), "go/a b&c=d#e?%41+é"
	equal(must(box.WriteFile(ctx, name, everyByte, &sbx.FileOptions{Mode: 0o600})).Bytes, 256)
	// A write with no mode keeps the file's own.
	must(box.WriteFile(ctx, name, everyByte, nil))
	equal(must(box.ReadFile(ctx, name, nil)), everyByte)
	result := run(box, sh(`cat "$0"; stat -c %a "$0" >&2`, name)...)
	equal([]any{result.Stdout, string(result.Stderr)}, []any{everyByte, "600\n"})
	must(box.WriteArchive(ctx, "copy-of-go", must(box.ReadArchive(ctx, "go", nil)), nil))
	equal(must(box.ReadFile(ctx, "copy-of-"+name, nil)), everyByte)
	frugal := shared(must(sbx.NewClient(&sbx.Config{MaxBytes: 100})))
	equal(errors.Is(errorOf(frugal.ReadFile(ctx, name, nil)), sbx.ErrTooLarge), true)
	result = run(frugal, "cat", name)
	equal([]any{result.Stdout, result.Truncated}, []any{everyByte[156:], true})
}

func terminal() {
	box, options := shared(client), &sbx.ExecutionOptions{TTY: &sbx.Terminal{Rows: 24, Columns: 80}}
	execution := must(box.Start(ctx, sh("read a; read b; echo $b$a $(stty size)"), options))
	succeed(execution.Resize(ctx, 30, 100))
	must(execution.WriteStdin(ctx, []byte("x\n")))
	must(must(box.GetExecution(ctx, execution.ID)).WriteStdin(ctx, []byte("y\n")))
	whole := must(execution.Wait(ctx)).Stdout
	equal(bytes.HasSuffix(whole, []byte("yx 30 100\r\n")), true)
	enough := errors.New("enough")
	equal(execution.Stream(ctx, &sbx.StreamOptions{StdoutOffset: 2}, func(chunk sbx.Chunk) error {
		equal(chunk, sbx.Chunk{Stream: "stdout", Data: whole[2:], Offset: 2})
		return enough
	}), enough)
	equal(must(execution.WriteStdin(ctx, []byte("late"))).Open, false)
}

func large() {
	input := make([]byte, 3<<20)
	must(rand.Read(input))
	result := must(shared(client).Run(ctx, sh("cat; echo end >&2"), &sbx.RunOptions{Input: input}))
	equal([]any{bytes.Equal(result.Stdout, input), string(result.Stderr), result.Truncated}, []any{true, "end\n", false})
}

func restart() {
	script := sh("echo 1; read a; echo $a >&2; cat; echo 3")
	execution := must(shared(client).Start(ctx, script, &sbx.ExecutionOptions{Stdin: true}))
	var seen []string
	succeed(execution.Stream(ctx, nil, func(chunk sbx.Chunk) error {
		switch seen = append(seen, chunk.Stream+" "+string(chunk.Data)); len(seen) {
		case 1:
			succeed(exec.Command("systemctl", "restart", "sbx-api.service").Run())
			must(execution.WriteStdin(ctx, []byte("2\n")))
		case 2:
			succeed(exec.Command("systemctl", "kill", "--signal=KILL", "sbx-api.service").Run())
			must(execution.CloseStdin(ctx))
		}
		return nil
	}))
	equal(seen, []string{"stdout 1\n", "stderr 2\n", "stdout 3\n"})
	equal(*execution.Info().Outcome.ExitCode, 0)
}

// The command writes 2M before it opens the gate, so the cancel comes while the client is reading.
func interrupt() {
	box := shared(client)
	run(box, sh("rm -f gate; mkfifo gate")...)
	brief, cancel := context.WithCancel(ctx)
	go func() {
		run(box, "cat", "gate")
		cancel()
	}()
	equal(errorOf(box.Run(brief, sh("head -c 2M /dev/zero; : >gate; sleep infinity"), nil)), context.Canceled)
	for _, execution := range all(box.ListExecutions(ctx)) {
		if strings.Contains(execution.Info().Command, "2M") {
			equal(must(execution.Refresh(ctx)).Outcome.Status, sbx.StatusAborted)
			return
		}
	}
	panic("it is not listed")
}

func secrets() {
	box, secret := shared(client), "open-sesame"
	options := &sbx.RunOptions{Secrets: sbx.Environment{"S": secret}}
	echoed := must(box.Run(ctx, sh("echo $S"), options))
	equal(string(echoed.Stdout), secret+"\n")
	shown := []any{client, *client, box, options, echoed}
	for _, config := range []sbx.Config{
		{APIKey: secret},
		{APIKey: secret + "\nX: y"},
		{URL: "http://user:" + secret + "@127.0.0.1"},
		{URL: "unix:/run/sbx/absent.sock", MaxRetries: -1},
	} {
		other, err := sbx.NewClient(&config)
		if err == nil {
			err = errorOf(other.GetSandbox(ctx, box.ID))
		}
		shown = append(shown, config, err, err.Error())
	}
	for _, value := range shown {
		text := fmt.Sprintf("%[1]v %+[1]v %#[1]v %[1]s", value)
		equal(strings.Contains(text, secret) || strings.Contains(text, os.Getenv("SBX_API_KEY")), false)
	}
}

func evals() {
	box := shared(client)
	must(must(box.StartEval(ctx, "n = 8", nil)).Wait(ctx))
	result := must(box.Eval(ctx, "print('é'); n * 7", nil))
	equal([]any{result.Value, string(result.Stdout), result.VariablesKept}, []any{"56", "é\n", true})
	equal(must(box.Eval(ctx, "1 / 0", nil)).Traceback.Type, "ZeroDivisionError")
	drawn := must(box.Eval(ctx, "from matplotlib import pyplot; pyplot.figure(figsize=(1, 1)).text(0, 0, 'x')", nil))
	equal(string(drawn.Figures[0][1:4]), "PNG")
}

func lifecycle() {
	labels := map[string]string{"for": "test"}
	box := must(client.CreateSandbox(ctx, &sbx.SandboxOptions{Metadata: labels, TTLSeconds: 1000, MemoryMiB: 128}))
	run(box, sh("echo once >>log")...)
	succeed(box.Extend(ctx, 5000*time.Second))
	equal([]any{box.Info().TTLLeftSeconds > 1000, box.Info().Metadata}, []any{true, labels})
	clone := must(box.Fork(ctx, nil))[0]
	equal(ids(client.ListSandboxes(ctx)), []string{clone.ID, box.ID})
	filter := sbx.SandboxFilter{Metadata: map[string]string{"a=b": "c&é", "empty": ""}, State: "running"}
	ttl := 900.0
	succeed(clone.Update(ctx, &sbx.UpdateOptions{Metadata: filter.Metadata, TTLSeconds: &ttl, Network: "none"}))
	equal(clone.Info().TTLLeftSeconds <= ttl, true)
	equal(ids(client.ListSandboxesMatching(ctx, filter)), []string{clone.ID})
	equal(ids(client.ListSandboxesMatching(ctx, sbx.SandboxFilter{CreatedAfter: time.Now()})), nil)
	succeed(clone.Update(ctx, &sbx.UpdateOptions{Metadata: map[string]string{}}))
	equal(ids(client.ListSandboxesMatching(ctx, filter)), nil)
	equal(string(must(clone.ReadFile(ctx, "log", nil))), "once\n")
	succeed(clone.Close())

	snapshot := must(box.Snapshot(ctx, nil))
	equal(ids(client.ListSnapshots(ctx)), []string{snapshot.ID})
	equal(must(client.GetSnapshot(ctx, snapshot.ID)).Image, "base")
	run(box, "rm", "log")
	succeed(box.Rollback(ctx, snapshot.ID))
	equal(string(must(box.ReadFile(ctx, "log", nil))), "once\n")
	succeed(client.DeleteSnapshot(ctx, snapshot.ID))
	equal(ids(client.ListSnapshots(ctx)), nil)

	succeed(box.Pause(ctx))
	equal(run(box, "true").Reason, "paused")
	succeed(box.Resume(ctx))
	execution := must(box.Start(ctx, forever, nil))
	succeed(box.Stop(ctx))
	equal(must(box.Refresh(ctx)).State, "ended")
	for _, result := range []*sbx.Result{must(execution.Wait(ctx)), run(box, "true")} {
		equal(strings.Contains(complaint(result, sbx.ErrVanished), notAtFault), true)
		equal(result.Reason, "stopped")
	}
	equal(as[*sbx.APIError](errorOf(box.ReadFile(ctx, "log", nil))).Code, "sandbox_ended")
}

func savedDisks() {
	box := must(client.CreateSandbox(ctx, nil))
	equal(must(box.Snapshot(ctx, &sbx.SnapshotOptions{DisksOnly: true})).DisksOnly, true)
	execution := must(box.Start(ctx, forever, nil))
	succeed(box.PauseWith(ctx, &sbx.PauseOptions{DisksOnly: true}))
	equal(must(execution.Wait(ctx)).Reason, "rebooted")
	succeed(box.Close())
}

func sleeper() {
	options := &sbx.SandboxOptions{MemoryMiB: 128, IdleSeconds: 0.5, OnIdle: sbx.LimitActionPause, SleepTTLSeconds: 600}
	box := must(client.CreateSandbox(ctx, options))
	run(box, sh("echo once >>log")...)
	for must(box.Refresh(ctx)).State != "paused" {
		time.Sleep(100 * time.Millisecond)
	}
	equal(box.Info().OnIdle, sbx.LimitActionPause)
	equal(string(must(box.ReadFile(ctx, "log", nil))), "once\n")
	succeed(box.Stop(ctx))
}

func aliases() {
	box := must(client.GetOrCreateSandbox(ctx, "chat:7", &sbx.SandboxOptions{MemoryMiB: 128}))
	again := must(client.GetOrCreateSandbox(ctx, "chat:7", nil))
	equal([]any{box.Info().Existed, again.Info().Existed, again.ID}, []any{false, true, box.ID})
	equal(must(client.FindSandbox(ctx, "chat:7")).Info().Alias, "chat:7")
	usage := must(box.Usage(ctx))
	equal(usage.Current != nil && usage.GuestReported.MemoryUsedBytes > 0 && usage.Total.CPUSeconds > 0, true)
	succeed(box.Stop(ctx))
	equal(must(box.Usage(ctx)).Total.CPUSeconds >= usage.Total.CPUSeconds, true)
	equal(as[*sbx.APIError](errorOf(client.FindSandbox(ctx, "chat:7"))).Code, "no_sandbox")
	equal(strings.Contains(errorOf(client.FindSandbox(ctx, "../tasks")).Error(), "an alias has"), true)
}

func tasks() {
	equal(must(client.Storage(ctx)).Object, "storage")
	equal(ids(client.ListImages(ctx))[0], "base")
	options := &sbx.TaskOptions{Files: []sbx.InputFile{{Path: "in", ContentBytes: everyByte}}}
	task := must(client.CreateTask(ctx, sh("tee out <in; echo é >&2; exit 4"), options))
	result := must(task.Wait(ctx))
	succeed(result.Check())
	equal([]any{*result.ExitCode, result.Stdout, string(result.Stderr)}, []any{4, everyByte, "é\n"})
	equal(must(task.ReadFile(ctx, "out")), everyByte)
	equal(bytes.Contains(must(task.ReadArchive(ctx)), everyByte), true)
	endless := must(client.CreateTask(ctx, forever, nil))
	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	equal(errorOf(endless.Wait(brief)), context.DeadlineExceeded)
	succeed(must(client.GetTask(ctx, endless.ID)).Cancel(ctx))
	complaint(must(endless.Wait(ctx)), sbx.ErrAborted)
	equal(ids(client.ListTasks(ctx, "")), []string{endless.ID, task.ID})
	succeed(task.Delete(ctx))
	equal(ids(client.ListTasks(ctx, sbx.TaskStateFinished)), []string{endless.ID})
}

func novelties() {
	equal(strings.Contains(complaint(must(shared(client).Run(ctx, forever, briefly)), nil), "melted"), true)
	equal(as[*sbx.APIError](errorOf(client.GetSandbox(ctx, "sb_0"))).Code, "mislaid")
}

func rateLimit() {
	hasty := must(sbx.NewClient(&sbx.Config{MaxRetries: -1}))
	images := hasty.ListImages(ctx)
	for count := 0; count < 1000 && images.Next(); count++ {
		images = hasty.ListImages(ctx)
	}
	err := as[*sbx.APIError](images.Err())
	equal([]any{err.Code, err.RetryAfter > 0}, []any{"rate_limited", true})
	equal(ids(client.ListImages(ctx))[0], "base")
}

func untrusted() {
	err := as[*sbx.TransportError](errorOf(client.Health(ctx)))
	equal([]any{err.Retryable, strings.Contains(err.Error(), "certificate")}, []any{false, true})
}
