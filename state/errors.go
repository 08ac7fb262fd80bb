package state

import (
	"errors"

	"github.com/workerkit/workerkit/internal/lifecycle"
)

// Errors about stored state. Test for them with [errors.Is].
var (
	// ErrUnreadable means that state is truncated, corrupt or of an unknown format.
	ErrUnreadable = errors.New("machine state is unreadable")
	// ErrTooLarge means that a Worker would exceed [MaxSize] with its state, or that
	// a state unpacks to more than the machines of any Worker could: 128 MiB,
	// 5 million values, 200,000 Machines and sets, or 4 MiB for one of them.
	ErrTooLarge = errors.New("machine state is too large")
	// ErrSealed means that a Worker is in the middle of a move, and that the
	// operation could cost VMs now. The message has the remedy.
	ErrSealed = lifecycle.ErrSealed
)
