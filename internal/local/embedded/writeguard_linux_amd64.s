#include "go_asm.h"
#include "textflag.h"

#define SYS_write      1
#define SYS_exit_group 231
#define EINTR  4
#define EBADF  9
#define EAGAIN 11
#define EPIPE  32

// guardedWrite follows the C calling convention. Its arguments are already where
// the system call wants them, and the call leaves them there.
TEXT guardedWrite<>(SB), NOSPLIT|NOFRAME, $0
again:
	MOVQ  $SYS_write, AX
	SYSCALL
	TESTQ AX, AX
	JMI   failed
	RET

failed:
	NEGQ AX
	CMPQ AX, $EINTR
	JEQ  again

	// Pipes and sockets fail in these ways, and files do not.
	CMPQ AX, $EAGAIN
	JEQ  harmless
	CMPQ AX, $EPIPE
	JEQ  harmless
	CMPQ AX, $EBADF
	JEQ  harmless

	LEAQ const_failedWriteStatus(AX), DI
	MOVQ $SYS_exit_group, AX
	SYSCALL

harmless:
	// The C library tries once more, and sets errno.
	MOVQ ·libcWrite(SB), AX
	JMP  AX

TEXT ·guardedWriteAddress(SB), NOSPLIT, $0-8
	LEAQ guardedWrite<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
