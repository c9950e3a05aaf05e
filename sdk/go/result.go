package sbx

import (
	"fmt"
	"time"
)

// Chunk is a piece of output.
type Chunk struct {
	// Stream is "stdout" or "stderr".
	Stream string
	Data   []byte
	Offset int64
	// Dropped is how many bytes before this were no longer kept.
	Dropped int64
}

// Result is the ending of a command, an eval or a task. sbx(7) has the statuses and their reasons.
type Result struct {
	Outcome
	Stdout, Stderr []byte
	// Truncated says whether the start of a stream is missing.
	Truncated bool
	Hint      string
	// Duration includes, for a task, the start of its sandbox.
	Duration        time.Duration
	CPUTime         time.Duration
	MemoryPeakBytes int64
	// StateLost says, for a call to a shell, whether its folder, variables and functions were lost.
	StateLost bool
	// Value is the repr() of an eval's last expression. Only an eval has the fields from here on.
	Value     string
	Traceback *Traceback
	// Figures are PNG.
	Figures       [][]byte
	VariablesKept bool
	// Outputs is what the code displayed, in order, each from MIME type to content. See sbx.eval(7).
	Outputs []map[string]any
	// MainOutput is the index of the last expression's output, or nil.
	MainOutput     *int
	ExecutionCount int64
}

// Check gives nil if the program exited, with whatever code, and otherwise an *OutcomeError.
func (r *Result) Check() error {
	if r.Status == StatusExited {
		return nil
	}
	return &OutcomeError{r}
}

// CheckSuccess is like Check, and also gives an *OutcomeError with ErrExitCode unless the exit code is 0.
func (r *Result) CheckSuccess() error {
	if r.Status == StatusExited && orZero(r.ExitCode) == 0 {
		return nil
	}
	return &OutcomeError{r}
}

// Format leaves out the output and the values, which may hold a secret.
func (r Result) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{Status:%s Reason:%s", r.Status, r.Reason)
	if r.ExitCode != nil {
		fmt.Fprintf(f, " ExitCode:%d", *r.ExitCode)
	}
	fmt.Fprint(f, "}")
}

func durationOf(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (r *Result) addFigures(info ExecutionInfo) {
	r.Duration, r.CPUTime = durationOf(info.DurationSeconds), durationOf(info.CPUSeconds)
	r.MemoryPeakBytes, r.StateLost = info.MemoryPeakBytes, info.StateLost
}

func (r *Result) addEval(report EvalReport) {
	r.Value, r.Traceback, r.VariablesKept = report.Value, report.Traceback, report.VariablesKept
	r.Outputs, r.MainOutput, r.ExecutionCount = report.Outputs, report.MainOutput, report.ExecutionCount
	for _, figure := range report.Figures {
		if figure.PNGBytes != nil {
			r.Figures = append(r.Figures, figure.PNGBytes)
		}
	}
}

// tail holds the last bytes of a stream. The guest decides how much it writes.
type tail struct {
	data      []byte
	truncated bool
	end       int64
}

func (t *tail) add(chunk Chunk, limit int) {
	t.end = chunk.Offset + int64(len(chunk.Data))
	if chunk.Dropped > 0 {
		t.data, t.truncated = nil, true
	}
	t.data = append(t.data, chunk.Data...)
	if extra := len(t.data) - limit; extra > 0 {
		t.data, t.truncated = t.data[extra:], true
	}
}
