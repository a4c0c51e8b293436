SELECT step, 'cpu' AS allocator, memory_micros AS micros, 1 AS bytes FROM memory WHERE run = $run AND false;
