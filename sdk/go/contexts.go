package sbx

import (
	"context"
	"errors"
	"net/http"
)

// ListContexts lists the contexts that evals have started, oldest first.
func (s *Sandbox) ListContexts(ctx context.Context) *Iterator[ContextInfo] {
	return list(ctx, s.connection, s.path+"/contexts", nil, func(info ContextInfo) (ContextInfo, string) {
		return info, info.ID
	})
}

// The rule for a context's name is that for a shell's.
func (s *Sandbox) contextPath(name string) (string, error) {
	if !shellName.MatchString(name) || name == "." || name == ".." {
		return "", errors.New("sbx: a context's name has 1 to 64 letters, digits, '_', '.' or '-'")
	}
	return s.path + "/contexts/" + name, nil
}

// RestartContext drops a context's variables, and kills what it has started.
// Python's default context is called "default".
func (s *Sandbox) RestartContext(ctx context.Context, name string) (ContextInfo, error) {
	path, err := s.contextPath(name)
	if err != nil {
		return ContextInfo{}, err
	}
	return call[ContextInfo](ctx, s.connection, request{method: http.MethodPost, path: path + "/restart"})
}

// RemoveContext removes a context, if it exists, and kills what it has started.
func (s *Sandbox) RemoveContext(ctx context.Context, name string) error {
	path, err := s.contextPath(name)
	if err != nil {
		return err
	}
	return s.connection.delete(ctx, path)
}
