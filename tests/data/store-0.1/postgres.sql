SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.changes (
    number integer NOT NULL,
    name character varying NOT NULL,
    change json NOT NULL
);
CREATE SEQUENCE public.changes_number_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.changes_number_seq OWNED BY public.changes.number;
CREATE TABLE public.jobs (
    number integer NOT NULL,
    id character varying NOT NULL,
    name character varying NOT NULL,
    status character varying NOT NULL,
    task json NOT NULL,
    idempotency_key character varying,
    fingerprint character varying,
    attempts integer NOT NULL,
    lease character varying,
    free_at double precision NOT NULL,
    progress json NOT NULL,
    outcome json NOT NULL,
    created_at double precision NOT NULL,
    started_at double precision,
    finished_at double precision
);
CREATE SEQUENCE public.jobs_number_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_number_seq OWNED BY public.jobs.number;
CREATE TABLE public.models (
    name character varying NOT NULL,
    revision bigint NOT NULL,
    n_versions integer NOT NULL,
    state json NOT NULL
);
CREATE TABLE public.versions (
    name character varying NOT NULL,
    version integer NOT NULL,
    summary json NOT NULL
);
ALTER TABLE ONLY public.changes ALTER COLUMN number SET DEFAULT nextval('public.changes_number_seq'::regclass);
ALTER TABLE ONLY public.jobs ALTER COLUMN number SET DEFAULT nextval('public.jobs_number_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0001');
INSERT INTO public.changes VALUES (1, 'geyser', '{"alias": "live", "version": 1, "previous": null, "cause": "train", "at": "2027-01-04T15:26:12.098033Z"}');
INSERT INTO public.changes VALUES (2, 'geyser', '{"alias": "live", "version": 2, "previous": 1, "cause": "train", "at": "2027-01-04T15:26:12.430750Z"}');
INSERT INTO public.changes VALUES (3, 'geyser', '{"alias": "canary", "version": 3, "previous": null, "cause": "request", "at": "2027-01-04T15:26:12.676991Z"}');
INSERT INTO public.changes VALUES (4, 'gone', '{"alias": "live", "version": 1, "previous": null, "cause": "train", "at": "2027-01-04T15:26:12.831225Z"}');
INSERT INTO public.changes VALUES (5, 'gone', '{"alias": "live", "version": null, "previous": 1, "cause": "request", "at": "2027-01-04T15:26:12.841478Z"}');
INSERT INTO public.changes VALUES (6, 'shop', '{"alias": "live", "version": 1, "previous": null, "cause": "train", "at": "2027-01-04T15:26:12.773091Z"}');
INSERT INTO public.models VALUES ('geyser', 1799076378249290, 3, '{"name": "geyser", "revision": 1799076378249290, "last_version": 4, "versions": {"1": 3634277825, "2": 2390350540, "3": 2830703023}, "aliases": {"live": 2, "canary": 3}, "trail": [1], "interventions": 0}');
INSERT INTO public.models VALUES ('gone', 1799076378256645, 0, '{"name": "gone", "revision": 1799076378256645, "last_version": 1, "versions": {}, "aliases": {}, "trail": [], "interventions": 0}');
INSERT INTO public.models VALUES ('shop', 1799076378263557, 1, '{"name": "shop", "revision": 1799076378263557, "last_version": 1, "versions": {"1": 1513775333}, "aliases": {"live": 1}, "trail": [], "interventions": 0}');
INSERT INTO public.versions VALUES ('geyser', 1, '{"created_at": "2027-01-04T15:26:12.089800Z", "features": ["eruptions", "waiting"], "n_components": 1, "covariance_type": "full", "n_rows": 90.0, "log_likelihood": -425.846278890425, "false_alarm_rate": 0.01}');
INSERT INTO public.versions VALUES ('geyser', 2, '{"created_at": "2027-01-04T15:26:12.423633Z", "features": ["eruptions", "waiting"], "n_components": 2, "covariance_type": "full", "n_rows": 90.0, "log_likelihood": -375.99580211316663, "false_alarm_rate": 0.01}');
INSERT INTO public.versions VALUES ('geyser', 3, '{"created_at": "2027-01-04T15:26:12.600413Z", "features": ["eruptions", "waiting"], "n_components": 3, "covariance_type": "full", "n_rows": 90.0, "log_likelihood": -368.8614847988772, "false_alarm_rate": 0.01}');
INSERT INTO public.versions VALUES ('shop', 1, '{"created_at": "2027-01-04T15:26:12.768185Z", "features": ["price", "kind"], "n_components": 2, "covariance_type": "full", "n_rows": 80.0, "log_likelihood": -181.02806354029372, "false_alarm_rate": 0.01}');
SELECT pg_catalog.setval('public.changes_number_seq', 6, true);
SELECT pg_catalog.setval('public.jobs_number_seq', 1, false);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkey PRIMARY KEY (version_num);
ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_id_key UNIQUE (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_idempotency_key_key UNIQUE (idempotency_key);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.models
    ADD CONSTRAINT models_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (name, version);
CREATE INDEX ix_changes_name ON public.changes USING btree (name);
CREATE INDEX ix_jobs_finished_at ON public.jobs USING btree (finished_at);
CREATE INDEX ix_jobs_name ON public.jobs USING btree (name);
CREATE INDEX ix_jobs_status ON public.jobs USING btree (status);
CREATE INDEX ix_models_revision ON public.models USING btree (revision);
