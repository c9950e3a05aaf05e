package sbx

import (
	"context"
	"errors"
	"regexp"
)

var shellName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// Shell is a bash that keeps its folder, variables and functions. It starts at its first call.
type Shell struct {
	Name    string
	sandbox *Sandbox
	user    string
}

// ShellOptions is for Sandbox.Shell.
type ShellOptions struct {
	// User is the guest's user that the shell runs as; the sandbox's by default.
	User string
}

// Shell names a kept shell, and makes no request. An empty name stands for "default".
func (s *Sandbox) Shell(name string, options *ShellOptions) *Shell {
	if name == "" {
		name = "default"
	}
	return &Shell{name, s, orZero(options).User}
}

// ListShells lists the kept shells that are open, oldest first.
func (s *Sandbox) ListShells(ctx context.Context) *Iterator[ShellInfo] {
	return list(ctx, s.connection, s.path+"/shells", nil, func(info ShellInfo) (ShellInfo, string) {
		return info, info.ID
	})
}

// path gives the shell's path below the sandbox's.
func (s *Shell) path() (string, error) {
	if !shellName.MatchString(s.Name) || s.Name == "." || s.Name == ".." {
		return "", errors.New("sbx: a shell's name has 1 to 64 letters, digits, '_', '.' or '-'")
	}
	return "/shells/" + s.Name, nil
}

func (s *Shell) userOr(named string) string {
	if named != "" {
		return named
	}
	return s.user
}

// Run runs the text to its end, after any earlier call. If the context ends first, it is cancelled.
// See Result.StateLost.
func (s *Shell) Run(ctx context.Context, text string, options *ShellRunOptions) (*Result, error) {
	path, err := s.path()
	if err != nil {
		return nil, err
	}
	own := orZero(options)
	own.User = s.userOr(own.User)
	return s.sandbox.complete(ctx, path+"/calls", own.Input, struct {
		Text     string `json:"text"`
		Stdin    bool   `json:"stdin"`
		Lossless bool   `json:"lossless"`
		ShellRunOptions
	}{text, len(own.Input) > 0, true, own})
}

// Start waits for any earlier call to end, but not for this one.
func (s *Shell) Start(ctx context.Context, text string, options *ShellCallOptions) (*Execution, error) {
	path, err := s.path()
	if err != nil {
		return nil, err
	}
	own := orZero(options)
	own.User = s.userOr(own.User)
	members := struct {
		Text string `json:"text"`
		ShellCallOptions
	}{text, own}
	box := s.sandbox
	return box.execution(create[ExecutionInfo](ctx, box.connection, box.path+path+"/calls", members))
}

// Close kills the shell and its background jobs. A later call starts a new one.
func (s *Shell) Close(ctx context.Context) error {
	path, err := s.path()
	if err != nil {
		return err
	}
	return s.sandbox.connection.delete(ctx, s.sandbox.path+path)
}
