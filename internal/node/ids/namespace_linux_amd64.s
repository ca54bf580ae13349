#include "textflag.h"

#define SYS_nanosleep 35
#define SYS_clone 56
#define SYS_exit 60
#define SYS_getppid 110
#define SYS_prctl 157
#define PR_SET_PDEATHSIG 1
#define SIGKILL 9

// func cloneHolder(flags uintptr, lifetime *unix.Timespec, parent int) int
TEXT ·cloneHolder(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ flags+0(FP), DI
	MOVQ lifetime+8(FP), R12 // the child must not read the stack, which it shares
	MOVQ parent+16(FP), R13
	XORL SI, SI
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ child
	MOVQ AX, ret+24(FP)
	RET

child:
	MOVL $PR_SET_PDEATHSIG, DI
	MOVL $SIGKILL, SI
	MOVL $SYS_prctl, AX
	SYSCALL
	MOVL $SYS_getppid, AX
	SYSCALL
	CMPQ AX, R13
	JNE exit // the parent died too early for the signal
	MOVQ R12, DI
	XORL SI, SI
	MOVL $SYS_nanosleep, AX
	SYSCALL

exit:
	XORL DI, DI
	MOVL $SYS_exit, AX
	SYSCALL
	JMP exit // not reached
