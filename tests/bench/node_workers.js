// The same job for tq and for BullMQ: collect each task, and print them all at the end.
// BullMQ's worker first runs the command for each task, if one is given.
const { spawn } = require('child_process');
const fs = require('fs');

const [role, concurrency, total, program, ...programArguments] = process.argv.slice(2);
const connection = { host: '127.0.0.1', port: Number(process.env.PORT) };
const seen = [];
const report = () => fs.writeFileSync(1, seen.join('\n') + '\n');
const runCommand = () => new Promise((resolve, reject) => {
  spawn(program, programArguments, { stdio: 'ignore' }).on('error', reject)
    .on('exit', (status) => (status === 0 ? resolve() : reject(new Error(`exit ${status}`))));
});

if (role === 'tq') {
  let rest = '';
  process.stdin.setEncoding('utf8').on('end', report).on('data', (chunk) => {
    const tasks = (rest + chunk).split('\n');
    rest = tasks.pop();
    for (const task of tasks) {
      seen.push(task);
      fs.writeSync(3, 'ok\n');
    }
  });
} else if (role === 'bullmq') {
  const { Worker } = require('bullmq');
  const options = { connection, concurrency: Number(concurrency), removeOnComplete: { count: 0 } };
  const worker = new Worker('jobs', async (job) => {
    if (program) await runCommand();
    seen.push(job.data);
  }, options);
  worker.on('failed', (job, error) => {
    console.error(error.message);
    process.exit(1);
  });
  let completed = 0;
  worker.on('completed', () => {
    if (++completed < Number(total)) return;
    report();
    process.exit(0);
  });
} else {
  const { Queue } = require('bullmq');
  const queue = new Queue('jobs', { connection });
  const jobs = fs.readFileSync(0, 'utf8').trim().split('\n').map((data) => ({ name: 'job', data }));
  (async () => {
    while (jobs.length > 0) await queue.addBulk(jobs.splice(0, 1000));
    await queue.close();
  })();
}
