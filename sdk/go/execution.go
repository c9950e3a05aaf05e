package sbx

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	inputPiece = 1 << 20
	// The server sends a comment on a stream that has been silent for 15 s.
	streamSilence = time.Minute
	// A stream that lasted this long counts as working, even if the command wrote nothing.
	steady      = 10 * time.Second
	longestWait = 5 * time.Minute
)

var (
	dataField   = []byte("data:")
	errCutShort = errors.New("the stream stopped before the execution's end")
)

// Execution is a command, a call to a shell or an eval. It runs whether or not its output is read.
type Execution struct {
	object[ExecutionInfo]
	ID      string
	writing sync.Mutex
	// What a wait had read when it timed out. The host may no longer have that output.
	readSoFar atomic.Pointer[tails]
}

type tails struct{ stdout, stderr tail }

// KillOptions is for Execution.Kill.
type KillOptions struct {
	// Whom is "all" of the execution's processes, which is the default, or the "main" one alone.
	Whom string `json:"whom,omitempty"`
}

// StreamOptions says how many bytes of each stream to skip.
type StreamOptions struct {
	StdoutOffset, StderrOffset int64
}

// follower is the state of a stream, across its connections.
type follower struct {
	execution  *Execution
	each       func(Chunk) error
	eachOutput func(map[string]any) error
	offsets    url.Values
	failures   int
	ended      bool
	// The error from the callback. It is kept apart so that it never causes a retry.
	refused error
}

// wholeLines is a bufio.SplitFunc that never gives half a line.
func wholeLines(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) }

func (f *follower) take(event StreamEvent) {
	switch event.Type {
	case "end":
		f.ended = true
		info := orZero(event.Execution)
		f.execution.info.Store(&info)
	case "stdout", "stderr":
		f.failures = 0
		f.offsets.Set(event.Type+"_offset", decimal(event.Offset+int64(len(event.DataBytes))))
		f.refused = f.each(Chunk{event.Type, event.DataBytes, event.Offset, event.Dropped})
	case "output":
		if f.eachOutput != nil {
			f.failures = 0
			f.offsets.Set("outputs_offset", decimal(event.Offset+1))
			f.refused = f.eachOutput(event.Output)
		}
	}
}

// read consumes the whole reply, so that its connection can be reused.
func (f *follower) read(body io.Reader) error {
	begun := time.Now()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, longestReply)
	lines.Split(wholeLines)
	for f.refused == nil && lines.Scan() {
		if time.Since(begun) > steady {
			f.failures = 0
		}
		if line := lines.Bytes(); bytes.HasPrefix(line, dataField) {
			var event StreamEvent
			if err := decode(line[len(dataField):], &event); err != nil {
				return err
			}
			f.take(event)
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return failure(errCutShort)
}

func decimal(number int64) string { return strconv.FormatInt(number, 10) }

func secondsUntil(deadline time.Time) string {
	left := math.Max(time.Until(deadline).Seconds(), 0) + 0.001
	return strconv.FormatFloat(math.Min(left, longestWait.Seconds()), 'f', 3, 64)
}

// Stream calls each for every chunk of output, and reconnects if the connection breaks.
// Afterwards, Info has the outcome. If each returns an error, Stream stops and returns it.
func (e *Execution) Stream(ctx context.Context, options *StreamOptions, each func(Chunk) error) error {
	return e.follow(ctx, orZero(options), time.Time{}, each)
}

// StreamOutputs is like Stream, but calls each for an eval's outputs as they are made.
func (e *Execution) StreamOutputs(ctx context.Context, each func(map[string]any) error) error {
	skip := func(Chunk) error { return nil }
	f := follower{execution: e, each: skip, eachOutput: each, offsets: url.Values{"outputs_offset": {"0"}}}
	return f.run(ctx, time.Time{})
}

// follow gives ErrStillRunning after the deadline, unless that is zero.
func (e *Execution) follow(ctx context.Context, from StreamOptions, deadline time.Time, each func(Chunk) error) error {
	f := follower{execution: e, each: each, offsets: url.Values{
		"stdout_offset": {decimal(from.StdoutOffset)},
		"stderr_offset": {decimal(from.StderrOffset)},
	}}
	return f.run(ctx, deadline)
}

func (f *follower) run(ctx context.Context, deadline time.Time) error {
	e := f.execution
	r := request{method: http.MethodGet, path: e.path + "/stream", query: f.offsets}
	for ; ; f.failures++ {
		if !deadline.IsZero() {
			f.offsets.Set("wait_seconds", secondsUntil(deadline))
		}
		err := e.connection.attempt(ctx, r, streamSilence, f.read)
		if f.ended || f.refused != nil {
			return f.refused
		}
		if errors.Is(err, errCutShort) && !deadline.IsZero() && !time.Now().Before(deadline) {
			return ErrStillRunning
		}
		if err = e.connection.pauseAfter(ctx, err, f.failures); err != nil {
			return err
		}
	}
}

// Wait waits until the execution ends, and returns the output that was kept.
func (e *Execution) Wait(ctx context.Context) (*Result, error) { return e.wait(ctx, time.Time{}) }

// WaitTimeout is like Wait, but gives ErrStillRunning after the timeout.
// The execution goes on, and can be waited for again.
func (e *Execution) WaitTimeout(ctx context.Context, timeout time.Duration) (*Result, error) {
	return e.wait(ctx, time.Now().Add(timeout))
}

func (e *Execution) wait(ctx context.Context, deadline time.Time) (*Result, error) {
	read := orZero(e.readSoFar.Swap(nil))
	stdout, stderr := &read.stdout, &read.stderr
	byName := map[string]*tail{"stdout": stdout, "stderr": stderr}
	err := e.follow(ctx, StreamOptions{stdout.end, stderr.end}, deadline, func(chunk Chunk) error {
		byName[chunk.Stream].add(chunk, e.connection.maxBytes)
		return nil
	})
	info := e.Info()
	if outcome := outcomeIn(err); outcome != nil {
		info.Outcome = *outcome
	} else if err != nil {
		e.readSoFar.Store(&read)
		return nil, err
	}
	result := &Result{Outcome: info.Outcome, Stdout: stdout.data, Stderr: stderr.data, Hint: info.Hint}
	result.Truncated = stdout.truncated || stderr.truncated
	result.addFigures(info)
	result.addEval(orZero(info.Eval))
	return result, nil
}

// WriteStdin appends input, and blocks until the command takes it. Only one client may write.
func (e *Execution) WriteStdin(ctx context.Context, data []byte) (InputState, error) {
	return e.feed(ctx, data, false)
}

// CloseStdin ends the input.
func (e *Execution) CloseStdin(ctx context.Context) (InputState, error) {
	return e.feed(ctx, nil, true)
}

func (e *Execution) feed(ctx context.Context, data []byte, thenClose bool) (InputState, error) {
	e.writing.Lock()
	defer e.writing.Unlock()
	r := request{method: http.MethodPost, path: e.path + "/stdin", mediaType: mediaBytes}
	// Each piece carries its offset, so that a retry cannot write it twice.
	state, err := call[InputState](ctx, e.connection, r)
	offset := state.Received
	for isLast := false; err == nil && state.Open && !isLast; offset += int64(len(r.body)) {
		if isLast = len(data) <= inputPiece; isLast {
			r.body = data
		} else {
			r.body, data = data[:inputPiece], data[inputPiece:]
		}
		r.query = url.Values{"offset": {decimal(offset)}, "close": {strconv.FormatBool(thenClose && isLast)}}
		state, err = call[InputState](ctx, e.connection, r)
	}
	return state, err
}

// Resize changes the size of the execution's terminal.
func (e *Execution) Resize(ctx context.Context, rows, columns int) error {
	size := Terminal{Rows: rows, Columns: columns}
	_, err := post[InputState](ctx, e.connection, request{path: e.path + "/resize"}, size)
	return err
}

// Kill sends a signal, such as "TERM" or "15", unless the execution has ended. It does not wait.
func (e *Execution) Kill(ctx context.Context, signal string, options *KillOptions) error {
	return e.keep(create[ExecutionInfo](ctx, e.connection, e.path+"/signal", struct {
		Signal string `json:"signal,omitempty"`
		*KillOptions
	}{signal, options}))
}

// Cancel kills the execution and every process that it started, unless it has ended.
func (e *Execution) Cancel(ctx context.Context) error {
	return e.update(ctx, http.MethodPost, "/cancel")
}
