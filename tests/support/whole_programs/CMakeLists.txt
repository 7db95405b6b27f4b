# tests/support/whole_program_table.py gives the expected cause of each program.
set(flags -g -O2 -gencode=arch=compute_75,code=compute_75 -gencode=arch=compute_90,code=sm_90)
cuda_program(whole_programs OUTPUT tests/whole_programs/cuda_programs SOURCES cuda_programs.cu
             DEPENDS timed_loop.h FLAGS ${flags})
cuda_program(whole_programs_held_out OUTPUT tests/whole_programs/cuda_held_out
             SOURCES cuda_held_out.cu DEPENDS timed_loop.h FLAGS ${flags})
