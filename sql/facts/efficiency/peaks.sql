-- What each device can do at best.

-- Dense peaks in TFLOP/s and bandwidth in GB/s; docs/flops-and-memory.md has the sources. Where matrix units take f32
-- as TF32, that is the f32 peak. A device is known by its name, or else by its architecture, cores and memory.
-- Of several rows that fit, the first counts.
CREATE VIEW _published_peaks AS
FROM (VALUES
    ( 1, 'NVIDIA V100 PCIe',    'V100-PCIE',         NULL,     80, NULL, NULL,     7,    14,    112,   NULL,  900),
    ( 2, 'NVIDIA V100S',        'V100S-PCIE',        NULL,     80, NULL, NULL,   8.2,  16.4,    130,   NULL, NULL),
    ( 3, 'NVIDIA V100',         'V100-SXM',          '7.0',    80,   15, NULL,   7.8,  15.7,    125,   NULL,  900),
    ( 4, 'NVIDIA T4',           '\bT4\b',            '7.5',    40,   14, NULL,  NULL,   8.1,     65,   NULL,  320),
    ( 5, 'NVIDIA A100 PCIe',    'A[18]00 80GB PCIe', NULL,    108, NULL, NULL,  19.5,   156,    312,   NULL, 1935),
    ( 6, 'NVIDIA A100 40GB',    'A[18]00\b.*40GB',   '8.0',   108, NULL,   60,  19.5,   156,    312,   NULL, 1555),
    ( 7, 'NVIDIA A100 80GB',    'A[18]00\b',         '8.0',   108,   60, NULL,  19.5,   156,    312,   NULL, 2039),
    ( 8, 'NVIDIA A10',          '\bA10\b',           '8.6',    72, NULL, NULL,  NULL,  62.5,    125,   NULL,  600),
    ( 9, 'NVIDIA A40',          '\bA40\b',           NULL,     84, NULL, NULL,  NULL,  74.8,  149.7,   NULL,  696),
    (10, 'NVIDIA L4',           '\bL4\b',            '8.9',    58,   20, NULL,  NULL,    60,    121,  242.5,  300),
    (11, 'NVIDIA L40S',         'L40S',              NULL,    142, NULL, NULL,  NULL,   183,    362,    733,  864),
    (12, 'NVIDIA H100 PCIe',    'H100 PCIe',         '9.0',   114, NULL, NULL,  51.2,   378,    756,   1513, 2000),
    (13, 'NVIDIA H100 NVL',     'H100 NVL',          NULL,    132, NULL, NULL,    60, 417.5,  835.5, 1670.5, 3900),
    (14, 'NVIDIA H100',         'H100',              '9.0',   132, NULL,   90,    67, 494.7,  989.4, 1978.9, 3350),
    (15, 'NVIDIA H800',         'H800$',             NULL,    132, NULL, NULL,  NULL, 494.7,  989.4, 1978.9, 3350),
    (16, 'NVIDIA GH200',        'GH200',             '9.0',   132,  101,  120,    67, 494.7,  989.4, 1978.9, 4000),
    (17, 'NVIDIA H200 NVL',     'H200 NVL',          NULL,    132, NULL, NULL,    60, 417.5,  835.5, 1670.5, 4800),
    (18, 'NVIDIA H200',         'H200',              '9.0',   132,  120, NULL,    67, 494.7,  989.4, 1978.9, 4800),
    (19, 'NVIDIA B200',         '\bB200',            '10.0',  148, NULL, NULL,  NULL,  1125,   2250,   4500, 7700),
    (20, 'AMD Instinct MI210',  'MI2[15]0',          '9.0',   104, NULL, NULL,  45.3,  45.3,    181,   NULL, 1600),
    (21, 'AMD Instinct MI300A', 'MI300A',            '9.4',   228, NULL, NULL, 122.6, 490.3,  980.6, 1961.2, 5300),
    (22, 'AMD Instinct MI300X', 'MI300X',            '9.4',   304, NULL,  220, 163.4, 653.7, 1307.4, 2614.9, 5300),
    (23, 'AMD Instinct MI325X', 'MI325X',            '9.4',   304,  220, NULL, 163.4, 653.7, 1307.4, 2614.9, 6000),
    (24, 'AMD Instinct MI350X', 'MI350X',            NULL,    256, NULL, NULL,  72.1, 144.2, 2309.6,   4614, 8000),
    (25, 'TPU v4',              'TPU v4$',           NULL,   NULL, NULL, NULL,  NULL,   275,    275,   NULL, 1230),
    (26, 'TPU v5e',             'v5(e| lite)',       NULL,   NULL, NULL, NULL,  NULL,   197,    197,   NULL,  820),
    (27, 'TPU v5p',             'TPU v5p?$',         NULL,   NULL, NULL, NULL,  NULL,   459,    459,   NULL, 2765),
    (28, 'TPU v6e',             'v6(e| lite)',       NULL,   NULL, NULL, NULL,  NULL,   918,    918,    918, 1640),
    (29, 'TPU7x, one core',     'TPU ?v?7',          NULL,   NULL, NULL, NULL,  NULL,  1155,   1155,   2300, 3700)
) AS models(
    place, model, pattern, compute_capability, cores, min_gigabytes, max_gigabytes, f64, f32, f16, f8,
    gigabytes_per_second
);

-- The accelerators of each run, or the CPUs that ran its ops if it has none.
CREATE VIEW _run_devices AS
WITH working AS (
    SELECT run, device, side, true AS has_work
    FROM _events
    WHERE category IN ('op', 'kernel')
    GROUP BY run, device, side
), listed AS (
    SELECT * EXCLUDE (run_id) REPLACE (coalesce(has_work, false) AS has_work)
    FROM working
    FULL JOIN (SELECT *, 'device' AS side FROM accelerators) USING (run, device, side)
)
FROM listed
WINDOW whole AS (PARTITION BY run)
-- A CPU that is split into several devices also has the threads that feed them.
QUALIFY CASE
    WHEN bool_or(side = 'device' AND has_work) OVER whole THEN side = 'device'
    ELSE side = 'device' OR device NOT LIKE '/host:%' OR bool_and(side = 'device' OR device LIKE '/host:%') OVER whole
END;

-- `peaks` has the FLOP/s for each type of number. A tag or a stated peak also holds for a type that is not known.
CREATE VIEW _device_peaks AS
WITH matched AS (
    SELECT
        d.* REPLACE (
            coalesce(d.model, p.model) AS model,
            -- ROCm states half of an MI300X's published bandwidth, and plain additions exceed that figure.
            if(d.vendor = 'AMD' OR p.model LIKE 'AMD%', NULL, peak_bytes_per_second) AS peak_bytes_per_second
        ),
        p.f64, p.f32, p.f16, p.f8, p.gigabytes_per_second, run_id,
        try_cast(tags['peak_tflops'] AS DOUBLE) AS tag_tflops,
        try_cast(tags['peak_gbps'] AS DOUBLE) AS tag_gbps,
        if(tag_tflops BETWEEN 1e-9 AND 1e9, tag_tflops * 1e12, NULL) AS tagged_flops,
        if(tag_gbps BETWEEN 1e-9 AND 1e9, tag_gbps * 1e9, NULL) AS tagged_bytes
    FROM _run_devices d
    JOIN runs USING (run)
    -- A slice of a GPU has its name, but fewer cores. Other models may have the same architecture and cores, so those
    -- decide only where the name has no model's number, as in `AMD Radeon Graphics`.
    LEFT JOIN _published_peaks p
        ON coalesce(d.cores = p.cores, true)
        AND coalesce(d.memory_bytes / 1e9 >= p.min_gigabytes, true)
        AND coalesce(d.memory_bytes / 1e9 < p.max_gigabytes, true)
        AND if(regexp_matches(d.model, '\d'),
            regexp_matches(d.model, p.pattern, 'i'),
            d.compute_capability = p.compute_capability AND d.cores = p.cores AND d.memory_bytes > 0)
    QUALIFY row_number() OVER (PARTITION BY d.run, device, side ORDER BY place) = 1
), scaled AS (
    SELECT *, coalesce(tagged_flops, peak_flops_per_second, f16 * 1e12) AS main_peak FROM matched
)
SELECT
    run, run_id, device, side, model, has_work, memory_bytes,
    {
        'f16': main_peak,
        'f8': coalesce(tagged_flops, main_peak * f8 / f16, main_peak),
        'f32': coalesce(tagged_flops, main_peak * f32 / f16, main_peak),
        'f64': coalesce(tagged_flops, main_peak * f64 / f16),
        'other': coalesce(tagged_flops, peak_flops_per_second)
    } AS peaks,
    coalesce(tagged_bytes, peak_bytes_per_second, gigabytes_per_second * 1e9) AS peak_bytes_per_second,
    CASE WHEN tagged_flops > 0 THEN 'tag' WHEN peak_flops_per_second > 0 THEN 'capture' WHEN f16 > 0 THEN 'table' END
        AS peak_flops_from,
    CASE
        WHEN tagged_bytes > 0 THEN 'tag' WHEN scaled.peak_bytes_per_second > 0 THEN 'capture'
        WHEN gigabytes_per_second > 0 THEN 'table'
    END AS peak_bytes_from
FROM scaled;

CREATE MACRO _peak_in(peaks, number_type) AS CASE
    WHEN number_type IN ('f16', 'bf16') THEN peaks['f16']
    WHEN number_type IN ('f32', 'c64') THEN peaks['f32']
    WHEN number_type IN ('f64', 'c128') THEN peaks['f64']
    WHEN number_type LIKE 'f8%' THEN peaks['f8']
    ELSE peaks['other']
END;

-- The peaks of the devices that a run used. A run has no row unless they are known, and the same for all its devices.
CREATE VIEW _run_peaks AS
SELECT run, any_value(d.peaks) AS peaks, count(*) AS devices
FROM _device_peaks d
WHERE has_work
GROUP BY run
HAVING count(DISTINCT d.peaks) = 1 AND count(d.peaks['f16']) > 0;

-- Summarized: devices
CREATE VIEW devices AS
SELECT
    run, run_id, device, model, peaks.f16 AS peak_flops_per_second, peak_bytes_per_second,
    peak_flops_from, peak_bytes_from,
    peaks.f8 AS peak_f8_flops_per_second,
    peaks.f32 AS peak_f32_flops_per_second,
    peaks.f64 AS peak_f64_flops_per_second,
    memory_bytes, side, has_work
FROM _device_peaks;

COMMENT ON VIEW devices IS 'What each device can do at best: one row per run and accelerator, or per CPU if no accelerator did any work.';
COMMENT ON COLUMN devices.device IS 'The device, as in `events`.';
COMMENT ON COLUMN devices.model IS 'Its model, as stated or as its architecture and cores tell; NULL if unknown.';
COMMENT ON COLUMN devices.peak_flops_per_second IS 'Its peak on dense 16-bit matrices, or the tag `peak_tflops`; NULL if unknown.';
COMMENT ON COLUMN devices.peak_bytes_per_second IS 'The peak bandwidth of its memory, or the tag `peak_gbps` (gigabytes per second); NULL if unknown.';
COMMENT ON COLUMN devices.peak_flops_from IS 'Where the peak FLOPs are from: `tag`, `capture`, or proflake''s `table` of published figures.';
COMMENT ON COLUMN devices.peak_bytes_from IS 'Where the bandwidth is from, likewise.';
COMMENT ON COLUMN devices.peak_f8_flops_per_second IS 'Its peak on 8-bit floats.';
COMMENT ON COLUMN devices.peak_f32_flops_per_second IS 'Its peak on 32-bit floats, as TF32 where it has that.';
COMMENT ON COLUMN devices.peak_f64_flops_per_second IS 'Its peak on 64-bit floats.';
COMMENT ON COLUMN devices.memory_bytes IS 'The size of its memory, if the capture states it.';
COMMENT ON COLUMN devices.side IS '`device` for an accelerator; `host` for a CPU.';
COMMENT ON COLUMN devices.has_work IS 'Whether any op or kernel ran on it.';
