#include "go_asm.h"
#include "textflag.h"

#define SYS_write      64
#define SYS_exit_group 94
#define EINTR  4
#define EBADF  9
#define EAGAIN 11
#define EPIPE  32

// guardedWrite follows the C calling convention. Its arguments are already where
// the system call wants them, and the result replaces only the first.
TEXT guardedWrite<>(SB), NOSPLIT|NOFRAME, $0
	MOVD R0, R9

again:
	MOVD R9, R0
	MOVD $SYS_write, R8
	SVC
	TBNZ $63, R0, failed
	RET

failed:
	NEG R0, R0
	CMP $EINTR, R0
	BEQ again

	// Pipes and sockets fail in these ways, and files do not.
	CMP $EAGAIN, R0
	BEQ harmless
	CMP $EPIPE, R0
	BEQ harmless
	CMP $EBADF, R0
	BEQ harmless

	ADD  $const_failedWriteStatus, R0
	MOVD $SYS_exit_group, R8
	SVC

harmless:
	// The C library tries once more, and sets errno. The address is loaded in two
	// steps because one would use R27, which C expects to be left alone.
	MOVD R9, R0
	MOVD $·libcWrite(SB), R16
	MOVD (R16), R16
	JMP  (R16)

TEXT ·guardedWriteAddress(SB), NOSPLIT, $0-8
	MOVD $guardedWrite<>(SB), R0
	MOVD R0, ret+0(FP)
	RET
