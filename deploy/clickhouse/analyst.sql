-- The public views, read with Phaseline's rights, so that analysts need no grant on the tables beneath.
-- Run it as Phaseline's user after the first start, and after each upgrade.
-- They are apart from the originals because ClickHouse passes no filter through a DEFINER view to the index.
CREATE DATABASE IF NOT EXISTS phaseline_public;

CREATE OR REPLACE VIEW phaseline_public.events DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.events;

CREATE OR REPLACE VIEW phaseline_public.transitions DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.transitions;

CREATE OR REPLACE VIEW phaseline_public.entities DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.entities;

CREATE OR REPLACE VIEW phaseline_public.intervals DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.intervals;

CREATE OR REPLACE VIEW phaseline_public.state_at DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.state_at(t = {t:String});

CREATE OR REPLACE VIEW phaseline_public.verdict_intervals DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.verdict_intervals;

CREATE OR REPLACE VIEW phaseline_public.rollouts DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.rollouts;

CREATE OR REPLACE VIEW phaseline_public.plugin_runs DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.plugin_runs;

CREATE OR REPLACE VIEW phaseline_public.pod_runs DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.pod_runs;

CREATE OR REPLACE VIEW phaseline_public.pod_troubles DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.pod_troubles;

CREATE OR REPLACE VIEW phaseline_public.container_exits DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.container_exits;

CREATE OR REPLACE VIEW phaseline_public.emulator_runs DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.emulator_runs;

-- Add one like this for each declared kind that analysts may read. Run it again when that kind's fields change.
-- CREATE OR REPLACE VIEW phaseline_public.ci_job_entities DEFINER = phaseline SQL SECURITY DEFINER
-- AS SELECT * FROM phaseline.ci_job_entities;

CREATE OR REPLACE VIEW phaseline_public.dead_letters DEFINER = phaseline SQL SECURITY DEFINER
AS SELECT * FROM phaseline.dead_letters;
