package sbx

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// cancelTimeout limits the cancel request that is sent after a caller's context has ended.
const cancelTimeout = 30 * time.Second

// Sandbox is a microVM that stays up for several commands that share state.
type Sandbox struct {
	object[SandboxInfo]
	ID string
}

type executionRequest struct {
	Command []string `json:"command"`
	*ExecutionOptions
}

type evalRequest struct {
	Code string `json:"code"`
	EvalOptions
}

func newSandbox(c *connection, info SandboxInfo) *Sandbox {
	return &Sandbox{newObject(c, sandboxes+"/"+info.ID, info), info.ID}
}

func (c *connection) sandbox(info SandboxInfo, err error) (*Sandbox, error) {
	if err != nil {
		return nil, err
	}
	return newSandbox(c, info), nil
}

// Usage says what the sandbox uses now and has used in all. It is not activity, and does not wake it.
func (s *Sandbox) Usage(ctx context.Context) (Usage, error) {
	return call[Usage](ctx, s.connection, request{method: http.MethodGet, path: s.path + "/usage"})
}

// Stop stops the sandbox, whether it is running or paused. It is safe to repeat.
func (s *Sandbox) Stop(ctx context.Context) error { return s.update(ctx, http.MethodDelete, "") }

// Close is like Stop, but needs no context, so it can be deferred.
func (s *Sandbox) Close() error { return s.Stop(context.Background()) }

// Extend makes the sandbox live for at least this long from now.
func (s *Sandbox) Extend(ctx context.Context, ttl time.Duration) error {
	members := map[string]float64{"ttl_seconds": ttl.Seconds()}
	return s.keep(post[SandboxInfo](ctx, s.connection, request{path: s.path + "/extend"}, members))
}

// Pause saves the sandbox to disk and frees its memory.
func (s *Sandbox) Pause(ctx context.Context) error { return s.update(ctx, http.MethodPost, "/pause") }

// PauseWith is like Pause, and takes options.
func (s *Sandbox) PauseWith(ctx context.Context, options *PauseOptions) error {
	return s.keep(post[SandboxInfo](ctx, s.connection, request{path: s.path + "/pause"}, orZero(options)))
}

// Resume restores a paused sandbox.
func (s *Sandbox) Resume(ctx context.Context) error { return s.update(ctx, http.MethodPost, "/resume") }

// Rollback goes back to the snapshot with this id. A rollback that fails loses nothing.
func (s *Sandbox) Rollback(ctx context.Context, snapshot string) error {
	members := map[string]string{"snapshot": snapshot}
	return s.keep(create[SandboxInfo](ctx, s.connection, s.path+"/rollback", members))
}

// Fork clones the sandbox. If one clone fails, none is kept. The caller must close each.
func (s *Sandbox) Fork(ctx context.Context, options *ForkOptions) (clones []*Sandbox, err error) {
	made, err := create[page[SandboxInfo]](ctx, s.connection, s.path+"/fork", orZero(options))
	if err != nil {
		return nil, err
	}
	for _, info := range made.Data {
		clones = append(clones, newSandbox(s.connection, info))
	}
	return clones, nil
}

// Snapshot saves the sandbox's state, for other sandboxes to start from.
func (s *Sandbox) Snapshot(ctx context.Context, options *SnapshotOptions) (Snapshot, error) {
	return create[Snapshot](ctx, s.connection, snapshots, struct {
		Sandbox string `json:"sandbox"`
		*SnapshotOptions
	}{s.ID, options})
}

// Run runs a program, with no shell, to its end. If the context ends first, it is cancelled.
// How the program ended is in the Result, and is never the error; see Result.Check.
func (s *Sandbox) Run(ctx context.Context, command []string, options *RunOptions) (*Result, error) {
	input := orZero(options).Input
	return s.complete(ctx, "/executions", input, struct {
		Command  []string `json:"command"`
		Stdin    bool     `json:"stdin"`
		Lossless bool     `json:"lossless"`
		*RunOptions
	}{command, len(input) > 0, true, options})
}

// Eval is like Run, for code that runs as a notebook's cell. Its context keeps its variables.
func (s *Sandbox) Eval(ctx context.Context, code string, options *EvalOptions) (*Result, error) {
	members := evalRequest{code, orZero(options)}
	members.Lossless = true
	return s.complete(ctx, "/evals", nil, members)
}

// Start starts a program, and does not wait for it.
func (s *Sandbox) Start(ctx context.Context, command []string, options *ExecutionOptions) (*Execution, error) {
	members := executionRequest{command, options}
	return s.execution(create[ExecutionInfo](ctx, s.connection, s.path+"/executions", members))
}

// StartEval starts code as Eval does, and does not wait for it.
func (s *Sandbox) StartEval(ctx context.Context, code string, options *EvalOptions) (*Execution, error) {
	members := evalRequest{code, orZero(options)}
	return s.execution(create[ExecutionInfo](ctx, s.connection, s.path+"/evals", members))
}

func (s *Sandbox) newExecution(info ExecutionInfo) (*Execution, string) {
	return &Execution{object: newObject(s.connection, s.path+"/executions/"+info.ID, info), ID: info.ID}, info.ID
}

func (s *Sandbox) execution(info ExecutionInfo, err error) (*Execution, error) {
	if err != nil {
		return nil, err
	}
	execution, _ := s.newExecution(info)
	return execution, nil
}

func (s *Sandbox) complete(ctx context.Context, collection string, input []byte, members any) (*Result, error) {
	execution, err := s.execution(create[ExecutionInfo](ctx, s.connection, s.path+collection, members))
	if outcome := outcomeIn(err); outcome != nil {
		// Give the same result whether the sandbox ended just before the start or just after.
		return &Result{Outcome: *outcome}, nil
	} else if err != nil {
		return nil, err
	}
	result, err := converse(ctx, execution, input)
	// After a TransportError a cancel would not get through either.
	if err != nil && !errors.As(err, new(*TransportError)) {
		ctx, cancel := context.WithTimeout(context.Background(), cancelTimeout)
		defer cancel()
		_ = execution.Cancel(ctx) // If this fails too, the execution's timeout ends it.
	}
	return result, err
}

// converse writes and reads concurrently, because a command may block until its output is read.
func converse(ctx context.Context, execution *Execution, input []byte) (*Result, error) {
	if len(input) == 0 {
		return execution.Wait(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failed := make(chan error, 1)
	go func() {
		// With an outcome, the result will say what became of the sandbox.
		if _, err := execution.feed(ctx, input, true); err != nil && outcomeIn(err) == nil {
			failed <- err
			cancel()
		}
	}()
	result, err := execution.Wait(ctx)
	if err != nil && len(failed) > 0 {
		err = <-failed
	}
	return result, err
}

// GetExecution finds one of its executions by id.
func (s *Sandbox) GetExecution(ctx context.Context, id string) (*Execution, error) {
	return s.execution(get[ExecutionInfo](ctx, s.connection, s.path+"/executions", id))
}

// ListExecutions lists the executions that are kept, newest first.
func (s *Sandbox) ListExecutions(ctx context.Context) *Iterator[*Execution] {
	return list(ctx, s.connection, s.path+"/executions", nil, s.newExecution)
}
