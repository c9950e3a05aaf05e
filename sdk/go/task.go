package sbx

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"time"
)

const longestPollSeconds = 30

// Task is one command in a fresh sandbox, which queues until some host has room.
type Task struct {
	object[TaskInfo]
	ID string
}

func newTask(c *connection, info TaskInfo) *Task {
	return &Task{newObject(c, tasks+"/"+info.ID, info), info.ID}
}

func (c *connection) task(info TaskInfo, err error) (*Task, error) {
	if err != nil {
		return nil, err
	}
	return newTask(c, info), nil
}

// Wait waits until the task has finished. The context ends the wait, and not the task.
func (t *Task) Wait(ctx context.Context) (*Result, error) {
	seconds := math.Min(longestPollSeconds, t.connection.timeout.Seconds()/2)
	query := url.Values{"wait_seconds": {fmt.Sprintf("%.3f", seconds)}}
	for {
		info, err := call[TaskInfo](ctx, t.connection, request{method: http.MethodGet, path: t.path, query: query})
		if t.keep(info, err) != nil {
			return nil, err
		}
		if info.State == TaskStateFinished {
			output := orZero(info.Output)
			var duration time.Duration
			if info.Started > 0 {
				duration = durationOf(info.Finished - info.Started)
			}
			return &Result{
				Outcome:   orZero(info.Outcome),
				Stdout:    exact(output.Stdout, output.StdoutBytes),
				Stderr:    exact(output.Stderr, output.StderrBytes),
				Truncated: output.Truncated,
				Hint:      info.Hint,
				Duration:  duration,
			}, nil
		}
	}
}

func exact(text string, data []byte) []byte {
	if data != nil {
		return data
	}
	return []byte(text)
}

// Cancel aborts a queued task, or tells a running task's worker to abort it.
func (t *Task) Cancel(ctx context.Context) error { return t.update(ctx, http.MethodPost, "/cancel") }

// Delete removes a finished task, with its output and files.
func (t *Task) Delete(ctx context.Context) error { return t.connection.delete(ctx, t.path) }

// ReadFile reads one of its result files.
func (t *Task) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return t.connection.download(ctx, t.path+"/files", url.Values{"path": {path}})
}

// ReadArchive reads the files that the task made or changed in /workspace, as a tar.
func (t *Task) ReadArchive(ctx context.Context) ([]byte, error) {
	return t.connection.download(ctx, t.path+"/archive", nil)
}
