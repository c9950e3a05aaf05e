package sbx

import (
	"bytes"
	"context"
	"strings"
	"unicode/utf8"
)

// The guest decides how long a line is, so a longer one is given in pieces.
const longestLine = 1 << 20

// Text is a piece of output, or a line without its end. Bytes that are not UTF-8 become U+FFFD.
type Text struct {
	// Stream is "stdout" or "stderr".
	Stream string
	Text   string
}

// A splitter cuts the next piece from the start of data, and gives nil if none is complete yet.
type splitter func(data []byte) (piece, rest []byte)

// splitCharacters holds back the start of a character until the rest has arrived.
func splitCharacters(data []byte) (piece, rest []byte) {
	end := len(data)
	for start := end - 1; start >= 0 && start > len(data)-utf8.UTFMax; start-- {
		if utf8.RuneStart(data[start]) {
			if !utf8.FullRune(data[start:]) {
				end = start
			}
			break
		}
	}
	if end == 0 {
		return nil, data
	}
	return data[:end], data[end:]
}

// splitLine holds back a line until its end, which is LF or CR LF.
func splitLine(data []byte) (piece, rest []byte) {
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		return bytes.TrimSuffix(data[:end], []byte("\r")), data[end+1:]
	}
	if len(data) > longestLine {
		piece, _ = splitCharacters(data[:longestLine])
	}
	return piece, data[len(piece):]
}

// textReader holds what is left over of each stream.
type textReader struct {
	split splitter
	each  func(Text) error
	held  map[string][]byte
}

func (r *textReader) give(stream string, piece []byte) error {
	return r.each(Text{stream, strings.ToValidUTF8(string(piece), "\uFFFD")})
}

func (r *textReader) finish(stream string) error {
	rest := r.held[stream]
	delete(r.held, stream)
	if len(rest) == 0 {
		return nil
	}
	return r.give(stream, rest)
}

func (r *textReader) feed(chunk Chunk) error {
	// What came before a gap does not belong to what follows it.
	if chunk.Dropped > 0 {
		if err := r.finish(chunk.Stream); err != nil {
			return err
		}
	}
	piece, rest := r.split(append(r.held[chunk.Stream], chunk.Data...))
	for ; piece != nil; piece, rest = r.split(rest) {
		if err := r.give(chunk.Stream, piece); err != nil {
			return err
		}
	}
	r.held[chunk.Stream] = rest
	return nil
}

func (e *Execution) streamSplit(ctx context.Context, split splitter, each func(Text) error) error {
	reader := textReader{split, each, map[string][]byte{}}
	if err := e.Stream(ctx, nil, reader.feed); err != nil {
		return err
	}
	if err := reader.finish("stdout"); err != nil {
		return err
	}
	return reader.finish("stderr")
}

// StreamText is like Stream, but gives text, and never half of a character.
func (e *Execution) StreamText(ctx context.Context, each func(Text) error) error {
	return e.streamSplit(ctx, splitCharacters, each)
}

// StreamLines is like Stream, but gives each line without its end.
func (e *Execution) StreamLines(ctx context.Context, each func(Text) error) error {
	return e.streamSplit(ctx, splitLine, each)
}
